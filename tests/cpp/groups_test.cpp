// The Python tests go deeper. These cover the C++ API, and bring the kernels under the sanitizers.
#include "thops/groups.h"

#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "common/timing.h"

namespace {

// Sums of these numbers are exact, and the sizes reach every way to fold or search a group.
void check_groups(at::Device device) {
  at::manual_seed(0);
  const at::Tensor sizes = at::tensor({1, 5, 20, 40, 300, 700, 3000, 9000}, at::kLong);
  const at::Tensor sorted = at::repeat_interleave(sizes);
  const at::Tensor index = sorted.index_select(0, at::randperm(sorted.numel()));
  const thops::Groups groups(index.to(device), sizes.numel(), /*check=*/true);
  for (const at::ScalarType dtype : {at::kShort, at::kFloat, at::kDouble}) {
    for (const int64_t width : {1, 5, 8}) {
      const at::Tensor x = at::randint(-50, 50, {index.numel(), width}).to(dtype);
      SCOPED_TRACE(testing::Message() << dtype << x.sizes());
      const at::Tensor start = x.slice(0, 0, sizes.numel());
      const at::Tensor placed = x.to(device);
      EXPECT_TRUE(thops::index_add(start.to(device), 0, index.to(device), placed)
                      .cpu()
                      .equal(start.index_add(0, index, x)));
      const at::Tensor largest = thops::group_reduce(placed, groups, "max").cpu();
      const at::Tensor medians = thops::group_reduce(placed, groups, "median").cpu();
      const at::Tensor modes = thops::group_reduce(placed, groups, "mode").cpu();
      const at::Tensor middles = thops::group_quantile(placed, groups, {0.5}).cpu();
      for (int64_t group = 0; group < groups.count(); ++group) {
        const at::Tensor own = x.index({index == group});
        EXPECT_TRUE(largest[group].equal(own.amax(0)));
        EXPECT_TRUE(medians[group].equal(std::get<0>(own.median(0))));
        EXPECT_TRUE(modes[group].equal(std::get<0>(own.mode(0))));
        EXPECT_TRUE(middles[0][group].to(at::kDouble).equal(own.to(at::kDouble).quantile(0.5, 0)));
      }
    }
  }
}

TEST(Groups, MatchATen) {
  check_groups(at::kCPU);
}

TEST(Groups, MatchATenOnTheGpu) {
  if (const std::string obstacle = thops::bench::why_no_gpu(); !obstacle.empty())
    GTEST_SKIP() << obstacle;
  check_groups(at::kCUDA);
}

TEST(Groups, TakeOffsetsAndRefuseStrays) {
  const at::Tensor x = at::tensor({1.0F, 2.0F, 6.0F});
  const auto groups = thops::Groups::from_offsets(at::tensor({0, 1, 3}));
  EXPECT_TRUE(thops::group_reduce(x, groups, "var", 0, 0).equal(at::tensor({0.0F, 4.0F})));
  const at::Tensor index = at::tensor({0, 2, 2}, at::kLong);
  EXPECT_TRUE(thops::scatter_add(x, 0, index, x).equal(at::tensor({2.0F, 2.0F, 14.0F})));
  EXPECT_THROW(thops::group_reduce(x, index, "sum", 0, 2), c10::IndexError);
}

}  // namespace
