// Fused programs through the C++ API. The cases reach every way of reading an input, so this is
// also their workload for the sanitizers.
#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <thops/thops.h>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"

namespace thops::bench {
namespace {

void check_against_aten(at::Device device) {
  for (const at::ScalarType dtype : {at::kByte, at::kShort, at::kLong, at::kFloat, at::kDouble}) {
    for (const int64_t width : {1, 7, 64, 1031}) {
      const at::Tensor a = make_input({{5, width}, 0}, dtype, Data::Few).to(device);
      for (const at::Tensor& b :
           {a.flip(0), a[4], a.narrow(1, width - 1, 1), a.t().contiguous().t(), a[4][width - 1]}) {
        const auto results =
            fused("a, b, k -> t = a * b + k; where(t > a, t, b), t < b", {a, b}, {3});
        const at::Tensor t = a * b + 3;
        EXPECT_TRUE(same_bits({results[0], results[1]}, {at::where(t > a, t, b), t < b}));
      }
    }
  }
}

TEST(Fusion, GivesAtensBitsOnTheCpu) {
  check_against_aten(at::kCPU);
}

TEST(Fusion, GivesAtensBitsOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  check_against_aten(at::kCUDA);
}

// Short rows, rows for a block, a cluster and several launches, and columns, with each kind of
// access
std::vector<at::Tensor> along_slices(at::Device device) {
  std::vector<at::Tensor> all;
  for (const auto& [rows, columns, dim] : {std::tuple(50'001, 21, 1),
                                           {300, 4099, 1},
                                           {19, 24'000, 1},
                                           {2, 600'000, 1},
                                           {33, 70, 0},
                                           {1500, 800, 0},
                                           {70'000, 15, 0}}) {
    const at::Tensor input = make_input({{rows, columns}, 0}, at::kBFloat16, Data::Few);
    const at::Tensor x = input.clone().to(device).requires_grad_();
    const at::Tensor w = input.narrow(1 - dim, 0, 1).clone().to(device).requires_grad_();
    const at::Tensor y =
        fused("x, w -> softmax(x) * w + mean(x * 1e37)", {x, w}, {}, {.dim = {dim}})[0];
    y.backward(x.detach());
    all.insert(all.end(), {y.detach().nan_to_num().cpu(), x.grad().nan_to_num().cpu(),
                           w.grad().nan_to_num().cpu()});
  }
  return all;
}

TEST(Fusion, ReducesAsTheFoldsDo) {
  const at::Tensor x = make_input({{9, 1300}, 0}, at::kFloat, Data::Few);
  for (const int64_t dim : {0, 1}) {
    const auto results = fused("x -> sum(x), var(x)", {x}, {}, {.dim = {dim}, .keepdim = false});
    EXPECT_TRUE(same_bits({results[0], results[1]}, {thops::sum(x, dim), thops::var(x, dim)}));
  }
  EXPECT_TRUE(thops::softmax(x).allclose(x.softmax(1)));
  EXPECT_TRUE(thops::rms_norm(x, 1300).allclose(at::rms_norm(x, 1300)));
}

TEST(Fusion, ReducesAlikeOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  const std::vector<at::Tensor> expected = along_slices(at::kCPU);
  const std::vector<at::Tensor> actual = along_slices(at::kCUDA);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(same_bits({actual[i]}, {expected[i]})) << i;
}

TEST(Fusion, ExtremeOperandsHaveDefinedResults) {
  const at::Tensor a = at::tensor({INT64_MIN, INT64_MAX});
  const std::vector<at::Tensor> results = fused(
      "a -> a // -1, a % 0, a << 64, abs(a), a * a, a ** 5, int32(float16(a)), int64(a * nan)",
      {a});
  const std::vector<std::vector<int64_t>> expected = {
      {INT64_MIN, -INT64_MAX}, {0, 0}, {0, 0}, {INT64_MIN, INT64_MAX}, {0, 1}, {0, INT64_MAX},
      {INT32_MIN, INT32_MAX},  {0, 0}};
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(results[i].to(at::kLong).equal(at::tensor(expected[i]))) << i;
}

TEST(Fusion, DifferentiatesAndReportsErrors) {
  const at::Tensor x = at::tensor({0.5, -1.0}).requires_grad_();
  fused("k, x -> k * tanh(x)", {x}, {2}, {.number_positions = {0}})[0].sum().backward();
  EXPECT_TRUE(x.grad().allclose(2 / x.cosh().square()));
  EXPECT_THROW(fused("x -> y", {x}), c10::ValueError);
  EXPECT_THROW(fused("x -> x", {}, {1}), c10::TypeError);
}

}  // namespace
}  // namespace thops::bench
