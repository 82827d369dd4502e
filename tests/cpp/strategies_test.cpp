// Each GPU strategy of the reductions against the CPU, on inputs small enough for
// compute-sanitizer, the calls that only selection has, and the CPU's reads past a short row.
#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <thops/thops.h>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"
#include "core/tuning/routing_log.h"

namespace thops::bench {
namespace {

Results both(const std::tuple<at::Tensor, at::Tensor>& pair) {
  return {std::get<0>(pair), std::get<1>(pair)};
}

Results select(const at::Tensor& input, int64_t dim) {
  Results results = both(thops::median(input, dim));
  results[2] = thops::quantile(input, {0.1, 0.77}, dim);
  return results;
}

Results topk(const at::Tensor& input, int64_t dim) {
  Results results = both(thops::topk(input, 1 + input.size(dim) / 3, dim));
  results[2] = std::get<1>(thops::topk(input, 2, dim));
  return results;
}

Results mode(const at::Tensor& input, int64_t dim) {
  return both(thops::mode(input, dim));
}

Results fold(const at::Tensor& input, int64_t dim) {
  Results results = both(thops::min(input, dim));
  results[2] = input.is_floating_point() ? thops::var(input, dim) + thops::sum(input, dim)
                                         : thops::sum(input, dim);
  return results;
}

struct Trial {
  std::string strategy;
  Results (*call)(const at::Tensor& input, int64_t dim);
  std::vector<Case> cases;
};

void PrintTo(const Trial& trial, std::ostream* stream) {  // NOLINT(readability-identifier-naming)
  *stream << trial.strategy;
}

std::vector<Trial> trials() {
  const std::vector<Case> brief = {{{7, 132}, 0}, {{70, 29}, 1}};
  const std::vector<Case> seated = {{{40, 45}, 1}, {{2, 301, 5}, 1}, {{1, 5001}, 1}};
  const std::vector<Case> streamed = {{{1, 20001}, 1}, {{2501, 3}, 0}};
  return {{"cuda/select/thread", select, brief},
          {"cuda/select/planes", select, seated},
          {"cuda/select/counting", select, streamed},
          {"cuda/select/bracket", select, streamed},
          {"cuda/select/buckets", select, streamed},
          {"cuda/select/sorting", select, {seated[1], {{40001}, 0}}},
          {"cuda/topk/thread", topk, brief},
          {"cuda/topk/planes", topk, seated},
          {"cuda/topk/groups", topk, {streamed[0], {{5, 3001}, 1}}},
          {"cuda/topk/radix", topk, streamed},
          {"cuda/topk/bracket", topk, streamed},
          {"cuda/mode/votes", mode, brief},
          {"cuda/mode/labels", mode, seated},
          {"cuda/mode/histogram", mode, streamed},
          {"cuda/mode/thread", mode, brief},
          {"cuda/mode/warp", mode, {seated[0], seated[1], {{9, 128}, 1}}},
          {"cuda/mode/table", mode, seated},
          {"cuda/mode/counting", mode, streamed},
          {"cuda/mode/partition", mode, streamed},
          {"cuda/fold/thread", fold, brief},
          {"cuda/fold/rows", fold, {seated[0], streamed[0]}},
          {"cuda/fold/packs", fold, {seated[1], streamed[0], {{601, 77}, 0}}},
          {"cuda/fold/teams", fold, streamed}};
}

class StrategyOnTheGpu : public testing::TestWithParam<Trial> {};

TEST_P(StrategyOnTheGpu, AgreesWithTheCpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  const Trial& trial = GetParam();
  RoutingLog log{.forced = {trial.strategy}, .taken = {}};
  for (const at::ScalarType dtype : {at::kByte, at::kHalf, at::kFloat, at::kLong}) {
    for (const Case& where : trial.cases) {
      for (const Data data : {Data::Normal, Data::Few}) {
        const at::Tensor input = make_input(where, dtype, data);
        watch_routing(&log);
        const Results actual = trial.call(input.to(at::kCUDA), where.dim);
        watch_routing(nullptr);
        EXPECT_TRUE(same_bits(trial.call(input, where.dim), actual))
            << dtype << " " << where.shape_text("x");
      }
    }
  }
  EXPECT_NE(std::ranges::count(log.taken, trial.strategy), 0);
}

INSTANTIATE_TEST_SUITE_P(Each, StrategyOnTheGpu, testing::ValuesIn(trials()), [](const auto& test) {
  std::string name = test.param.strategy;
  std::ranges::replace(name, '/', '_');
  return name;
});

TEST(ShortRows, AgreeWithColumns) {
  for (const at::ScalarType dtype : {at::kByte, at::kHalf, at::kFloat, at::kLong}) {
    for (const int64_t length : {49, 197, 511}) {
      const at::Tensor rows = make_input({{193, length}, 1}, dtype, Data::Normal);
      const at::Tensor columns = rows.t().contiguous();
      EXPECT_TRUE(same_bits(fold(rows, 1), fold(columns, 0))) << dtype << " " << length;
      EXPECT_TRUE(same_bits({thops::amax(rows, 1)}, {thops::amax(columns, 0)}));
    }
  }
}

void check_lists(at::Device device) {
  for (const at::ScalarType dtype : {at::kChar, at::kHalf, at::kFloat, at::kLong}) {
    const at::Tensor whole = make_input({{70001}, 0}, dtype, Data::Normal);
    std::vector<at::Tensor> pieces;
    for (const at::Tensor& piece : whole.tensor_split({1, 1, 4000, 30003}))
      pieces.push_back(piece.clone().to(device));
    const at::Tensor sizes = whole.abs();
    EXPECT_TRUE(same_bits({thops::median(whole)}, {thops::median(pieces)}));
    EXPECT_TRUE(
        same_bits(both(thops::kthvalue(sizes, 500)), both(thops::kthvalue(pieces, 500, true))));
    EXPECT_TRUE(
        same_bits(both(thops::topk(sizes, 50)), both(thops::topk(pieces, 50, true, true, true))));
    EXPECT_TRUE(
        same_bits({thops::quantile(sizes, 0.9)}, {thops::quantile(pieces, 0.9, "linear", true)}));
    EXPECT_TRUE(same_bits(both(thops::median(sizes, 0)),
                          both(thops::median(whole.to(device), 0, false, true))));
  }
}

// Each quantile hands on all of its gradient.
void check_quantile_gradients(at::Device device) {
  for (const int64_t count : {5, 65, 4097}) {
    const at::Tensor x =
        make_input({{9, 30}, 0}, at::kDouble, Data::Normal).to(device).requires_grad_();
    thops::quantile(x, at::linspace(0, 1, count, x.options().requires_grad(false)), 0)
        .sum()
        .backward();
    EXPECT_TRUE(x.grad().sum(0).eq(count).all().item<bool>());
  }
}

TEST(Selection, TakesListsAndDifferentiatesOnTheCpu) {
  check_lists(at::kCPU);
  check_quantile_gradients(at::kCPU);
}

TEST(Selection, TakesListsAndDifferentiatesOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  check_lists(at::kCUDA);
  check_quantile_gradients(at::kCUDA);
}

}  // namespace
}  // namespace thops::bench
