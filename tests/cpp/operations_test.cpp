// Runs every operation of the benchmarks through the C++ API. The shapes reach every strategy, so
// this is also the workload for the sanitizers.
#include "common/operations.h"

#include <gtest/gtest.h>
#include <thops/thops.h>

#include "common/inputs.h"
#include "common/timing.h"

namespace thops::bench {
namespace {

const std::vector<Case>& cases() {
  static const std::vector<Case> all = {
      {{1}, 0},          {{131, 3}, 1},     {{9, 131}, 0},   {{3, 31, 50}, 1}, {{70, 33}, 1},
      {{100, 70}, 0},    {{19, 300}, 1},    {{19, 250}, 1},  {{9, 132}, 0},    {{600, 132}, 0},
      {{2, 700, 17}, 1}, {{3, 5000}, 1},    {{3, 17001}, 1}, {{40001, 3}, 0},  {{300001}, 0},
      {{67, 9, 2}, 1},   {{2, 3001, 3}, 1}, {{70001, 2}, 0},
  };
  return all;
}

template <class Check>
void for_each_input(const Operation& operation, Check check) {
  for (const auto& [dtype_name, dtype] : kDTypes) {
    if (!operation.takes(dtype)) continue;
    for (const auto& [data_name, data] : kDataKinds) {
      // Sorted and constant data take no path that depends on the dtype.
      if (dtype != at::kFloat && (data == Data::Sorted || data == Data::Constant)) continue;
      for (const Case& where : cases()) {
        SCOPED_TRACE(c10::str(dtype_name, " ", data_name, " ", where.shape_text("x")));
        check(make_input(where, dtype, data), where.dim);
      }
    }
  }
}

class EveryOperation : public testing::TestWithParam<Operation> {};

TEST_P(EveryOperation, MatchesItsOracleOnTheCpu) {
  for_each_input(GetParam(), [](const at::Tensor& input, int64_t dim) {
    EXPECT_TRUE(GetParam().is_right(input, dim, GetParam().ours(input, dim)));
  });
}

TEST_P(EveryOperation, GivesTheSameBitsOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  for_each_input(GetParam(), [](const at::Tensor& input, int64_t dim) {
    EXPECT_TRUE(GetParam().agrees(input, dim, GetParam().ours(input, dim),
                                  GetParam().ours(input.to(at::kCUDA), dim)));
  });
}

INSTANTIATE_TEST_SUITE_P(Reductions, EveryOperation,
                         testing::ValuesIn(operations().begin(), operations().end()),
                         [](const auto& test) { return std::string(test.param.name); });

// The benchmarks' k is too small to reach the radix sort.
TEST(TopK, OfWholeSlicesIsAStableSort) {
  const auto check = [](const at::Tensor& input) {
    const auto [values, indices] = thops::topk(input, input.size(1), 1, /*largest=*/false);
    const auto [sorted, order] = input.sort(/*stable=*/std::optional(true), 1);
    EXPECT_TRUE(same_bits({values, indices}, {sorted, order}));
  };
  for (const auto& [dtype_name, dtype] : kDTypes) {
    SCOPED_TRACE(dtype_name);
    for (const Data data : {Data::Normal, Data::Few})
      check(make_input({{2, 3000}, 1}, dtype, data));
  }
  const at::Tensor low_bits = make_input({{2, 3000}, 1}, at::kFloat, Data::Normal).mul(1000);
  const at::Tensor clusters = make_input({{2, 3000}, 1}, at::kLong, Data::Few).mul(1LL << 50);
  check(clusters.add(low_bits.to(at::kLong)));
}

TEST(SameBits, SeesValuesShapesAndMissingResults) {
  const at::Tensor zeros = make_input({{4}, 0}, at::kFloat, Data::Constant).mul(0);
  EXPECT_TRUE(same_bits({zeros}, {zeros.clone()}));
  EXPECT_FALSE(same_bits({zeros}, {zeros.neg()}));
  EXPECT_FALSE(same_bits({zeros}, {zeros.view({2, 2})}));
  EXPECT_FALSE(same_bits({zeros}, {zeros, zeros}));
}

TEST_P(EveryOperation, ItsCheckSeesAWrongResult) {
  const at::Tensor input = make_input({{5, 40}, 1}, at::kFloat, Data::Normal);
  Results wrong = GetParam().ours(input, 1);
  wrong[0] = wrong[0].add(1);
  EXPECT_FALSE(GetParam().is_right(input, 1, wrong));
}

TEST(CppApi, RaisesTorchsExceptionTypes) {
  const at::Tensor input = make_input({{2, 3}, 0}, at::kFloat, Data::Few);
  EXPECT_THROW(thops::mode(input, 2), c10::IndexError);
  EXPECT_THROW(thops::mode(input.to(at::kComplexFloat)), c10::NotImplementedError);
}

TEST(CppApi, RecordsGradients) {
  const at::Tensor input = make_input({{2, 3}, 0}, at::kFloat, Data::Constant).requires_grad_();
  std::get<0>(thops::mode(input)).sum().backward();
  EXPECT_TRUE(input.grad().select(1, 0).eq(1).all().item<bool>());
  EXPECT_EQ(input.grad().sum().item<float>(), 2);
}

}  // namespace
}  // namespace thops::bench
