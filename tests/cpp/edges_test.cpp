// Unusual inputs through the C++ API. They reach the kernels that repair an overflow and those for
// unsigned elements, so this is also their workload for the sanitizers.
#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <thops/thops.h>

#include <memory>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"

namespace thops::bench {
namespace {

void check_overflows(at::Device device) {
  for (const Case& where : {Case{{3, 20}, 1}, Case{{2, 5000}, 1}, Case{{70001}, 0},
                            Case{{9, 131}, 0}, Case{{3000, 132}, 0}}) {
    const at::Tensor large = at::full(where.shape, 0x1p127).to(device);
    EXPECT_TRUE(thops::mean(large, where.dim).eq(0x1p127).all().item<bool>());
  }
  for (const int64_t width : {67, 68}) {
    const at::Tensor large = at::full({2, 35, width}, 0x1p127).to(device);
    for (const int64_t side : {3, 5, 8, 11})
      EXPECT_TRUE(box_filter(large, side).allclose(large)) << side;
  }
}

void check_unsigned(at::Device device) {
  for (const at::ScalarType dtype : {at::kUInt16, at::kUInt32, at::kUInt64}) {
    for (const Case& where : {Case{{40, 9}, 1}, Case{{300, 70}, 0}, Case{{2, 40001}, 1}}) {
      const at::Tensor wide = make_input(where, at::kLong, Data::Few).mul(4000);
      const at::Tensor input = wide.to(dtype).to(device);
      const auto agrees = [&](auto call) {
        return call(input).cpu().to(at::kLong).equal(call(wide));
      };
      EXPECT_TRUE(agrees([&](auto& x) { return std::get<0>(thops::mode(x, where.dim)); }));
      EXPECT_TRUE(agrees([&](auto& x) { return std::get<0>(thops::median(x, where.dim)); }));
      EXPECT_TRUE(agrees([&](auto& x) { return thops::sum(x, where.dim); }));
      EXPECT_TRUE(agrees([&](auto& x) { return thops::amax(x, where.dim); }));
      EXPECT_TRUE(agrees([](auto& x) { return median_filter(x, 3); }));
      EXPECT_TRUE(agrees([](auto& x) { return box_filter(x, 3); }));
    }
  }
}

TEST(Edges, HoldOnTheCpu) {
  check_overflows(at::kCPU);
  check_unsigned(at::kCPU);
}

TEST(Edges, HoldOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  check_overflows(at::kCUDA);
  check_unsigned(at::kCUDA);
}

TEST(SeveralDims, ActAsOneFlattenedDim) {
  const at::Tensor x = make_input({{4, 3, 5}, 0}, at::kFloat, Data::Few);
  const at::Tensor flat = x.permute({1, 0, 2}).flatten(1);
  const auto same = [](const auto& a, const auto& b) {
    return same_bits({std::get<0>(a), std::get<1>(a)}, {std::get<0>(b), std::get<1>(b)});
  };
  EXPECT_TRUE(same(thops::mode(x, {2, 0}), thops::mode(flat, 1)));
  EXPECT_TRUE(same(thops::median(x, {0, 2}), thops::median(flat, 1)));
  EXPECT_TRUE(same(thops::kthvalue(x, 3, {0, -1}), thops::kthvalue(flat, 3, 1)));
  EXPECT_TRUE(same(thops::max(x, {0, 2}), flat.max(1)));
  EXPECT_TRUE(thops::argmin(x, {0, 2}).equal(flat.argmin(1)));
  EXPECT_TRUE(thops::amin(x, {0, 2}).equal(x.amin({0, 2})));
  EXPECT_TRUE(thops::quantile(x, 0.25, {0, 2}).allclose(flat.quantile(0.25, 1)));
}

TEST(TensorSigma, GetsTheSlopeOfTheResult) {
  const at::Tensor x = make_input({{6, 7}, 0}, at::kDouble, Data::Normal);
  const auto energy = [&](const auto& sigma) {
    return gaussian_filter(x, 5, sigma).square().sum();
  };
  const at::Tensor sigma = at::scalar_tensor(1.5, at::kDouble).requires_grad_();
  energy(sigma).backward();
  EXPECT_TRUE(sigma.grad().allclose((energy(1.5 + 1e-6) - energy(1.5 - 1e-6)) / 2e-6));
}

TEST(FusedOut, MayWriteIntoAnInput) {
  const at::Tensor x = at::tensor({1.0, 2.0});
  fused_out({x}, "x, k -> x * k", {x}, {3});
  EXPECT_TRUE(x.equal(at::tensor({3.0, 6.0})));
}

TEST(AccelerateGuard, MayEndInAnyOrder) {
  auto first = std::make_unique<AccelerateGuard>();
  auto second = std::make_unique<AccelerateGuard>();
  first.reset();
  EXPECT_TRUE(is_accelerated());
  second.reset();
  EXPECT_FALSE(is_accelerated());
}

}  // namespace
}  // namespace thops::bench
