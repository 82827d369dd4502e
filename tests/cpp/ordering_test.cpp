// The Python tests of sorts, scans and unique go deeper. These bring their kernels, whose vectors
// reach past the ends of rows, under the sanitizers.
#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "common/timing.h"
#include "thops/counting.h"
#include "thops/scans.h"
#include "thops/sorting.h"

namespace {

// Sums of these are exact in every dtype that the tests use.
template <class Check>
void for_each_matrix(int64_t values, Check check) {
  at::manual_seed(0);
  for (const at::ScalarType dtype : {at::kShort, at::kFloat, at::kDouble}) {
    for (const int64_t length : {1, 3, 7, 33, 65, 255, 300, 1111, 9001}) {
      const at::Tensor x = at::randint(-values, values, {length < 1000 ? 67 : 3, length}).to(dtype);
      SCOPED_TRACE(testing::Message() << dtype << x.sizes());
      check(x, 1);
      check(x.t().contiguous(), 0);
    }
  }
}

TEST(Ordering, SortsAreAtens) {
  for_each_matrix(30'000, [](const at::Tensor& x, int64_t dim) {
    const auto [values, indices] = thops::sort(x, dim, /*descending=*/true);
    const auto expected = at::sort(x, /*stable=*/true, dim, /*descending=*/true);
    EXPECT_TRUE(values.equal(std::get<0>(expected)));
    EXPECT_TRUE(indices.equal(std::get<1>(expected)));
  });
}

TEST(Ordering, ExactScansAreAtens) {
  for_each_matrix(100, [](const at::Tensor& x, int64_t dim) {
    EXPECT_TRUE(thops::cumsum(x, dim).equal(x.cumsum(dim)));
    const at::Tensor signs = (x + 0.5).sign();
    EXPECT_TRUE(thops::cumprod(signs, dim).equal(signs.cumprod(dim)));
  });
}

TEST(Ordering, DistinctValuesAndSlicesAreAtens) {
  for (const int64_t values : {1, 30'000}) {
    for_each_matrix(values, [](const at::Tensor& x, int64_t dim) {
      EXPECT_TRUE(std::get<1>(thops::unique(x, true, true))
                      .equal(std::get<1>(at::_unique2(x, true, true))));
      const at::Tensor twice = at::cat({x, x}, 1 - dim);
      EXPECT_TRUE(std::get<1>(thops::unique(twice, true, true, false, 1 - dim))
                      .equal(std::get<1>(at::unique_dim(twice, 1 - dim, true, true))));
    });
  }
}

// These are small enough for racecheck, and reach each kernel that shares memory.
TEST(Ordering, MatchesOnTheGpu) {
  if (const std::string obstacle = thops::bench::why_no_gpu(); !obstacle.empty())
    GTEST_SKIP() << obstacle;
  at::manual_seed(0);
  for (const at::ScalarType dtype : {at::kShort, at::kFloat, at::kDouble}) {
    for (const int64_t values : {3, 30'000}) {
      for (const int64_t length : {701, 20'001}) {
        const at::Tensor x = at::randint(values, {length, length < 1000 ? 83 : 2}).to(dtype);
        SCOPED_TRACE(testing::Message() << dtype << x.sizes() << values);
        EXPECT_TRUE(thops::argsort(x.cuda(), 0).cpu().equal(thops::argsort(x, 0)));
        EXPECT_TRUE(thops::cumsum(x.cuda(), 0).cpu().equal(thops::cumsum(x, 0)));
        EXPECT_TRUE(thops::cumsum(x.cuda().t(), 1).cpu().equal(thops::cumsum(x.t(), 1)));
        EXPECT_TRUE(
            std::get<0>(thops::histogram(x.cuda())).cpu().equal(std::get<0>(thops::histogram(x))));
      }
    }
  }
  for (const int64_t values : {50, 1 << 30}) {
    const at::Tensor rows = at::randint(values, {270'000, 2}, at::kInt);
    const auto inverse = [](const at::Tensor& x) {
      return std::get<1>(thops::unique(x, true, true, false, 0)).cpu();
    };
    EXPECT_TRUE(inverse(rows.cuda()).equal(inverse(rows)));
  }
}

}  // namespace
