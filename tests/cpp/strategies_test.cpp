// Each GPU strategy of the reductions against the CPU, on inputs small enough for
// compute-sanitizer, and the calls that only selection has.
#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <thops/thops.h>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"
#include "core/tuning/routing_log.h"

namespace thops::bench {
namespace {

using Call = std::function<Results(const at::Tensor& input, int64_t dim)>;

Results both(const std::tuple<at::Tensor, at::Tensor>& pair) {
  return {std::get<0>(pair), std::get<1>(pair)};
}

// Returns whether the strategy could take any of the inputs.
bool agrees_with_the_cpu(const char* strategy, const Call& call) {
  bool was_taken = false;
  for (const at::ScalarType dtype : {at::kByte, at::kHalf, at::kFloat, at::kLong}) {
    for (const Case& where : {Case{{7, 132}, 0}, Case{{70, 29}, 1}, Case{{3, 301, 5}, 1},
                              Case{{2, 20001}, 1}, Case{{3001, 37}, 0}}) {
      for (const Data data : {Data::Normal, Data::Few}) {
        const at::Tensor input = make_input(where, dtype, data);
        const at::Tensor on_gpu = input.to(at::kCUDA);
        RoutingLog log{.forced = {strategy}, .taken = {}};
        watch_routing(&log);
        const Results actual = call(on_gpu, where.dim);
        watch_routing(nullptr);
        was_taken |= std::ranges::count(log.taken, strategy) != 0;
        EXPECT_TRUE(same_bits(call(input, where.dim), actual))
            << strategy << " " << dtype << " " << where.shape_text("x");
      }
    }
  }
  return was_taken;
}

void check_strategies(std::initializer_list<const char*> strategies, const Call& call) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  for (const char* strategy : strategies)
    EXPECT_TRUE(agrees_with_the_cpu(strategy, call)) << strategy;
}

TEST(StrategiesOnTheGpu, Select) {
  check_strategies({"cuda/select/thread", "cuda/select/planes", "cuda/select/counting",
                    "cuda/select/bracket", "cuda/select/buckets", "cuda/select/sorting"},
                   [](const at::Tensor& input, int64_t dim) {
                     Results results = both(thops::median(input, dim));
                     results[2] = thops::quantile(input, {0.1, 0.77}, dim);
                     return results;
                   });
}

TEST(StrategiesOnTheGpu, TopK) {
  for (const int64_t part : {3, 1000}) {
    check_strategies({"cuda/topk/thread", "cuda/topk/planes", "cuda/topk/bracket"},
                     [=](const at::Tensor& input, int64_t dim) {
                       return both(thops::topk(input, 1 + input.size(dim) / part, dim));
                     });
  }
}

TEST(StrategiesOnTheGpu, Mode) {
  check_strategies(
      {"cuda/mode/votes", "cuda/mode/labels", "cuda/mode/histogram", "cuda/mode/thread",
       "cuda/mode/table", "cuda/mode/counting", "cuda/mode/partition"},
      [](const at::Tensor& input, int64_t dim) { return both(thops::mode(input, dim)); });
}

TEST(StrategiesOnTheGpu, Fold) {
  check_strategies({"cuda/fold/thread", "cuda/fold/packs", "cuda/fold/teams"},
                   [](const at::Tensor& input, int64_t dim) {
                     Results results = both(thops::min(input, dim));
                     results[2] = thops::sum(input, dim);
                     return results;
                   });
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
  for (const int64_t count : {5, 65}) {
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
