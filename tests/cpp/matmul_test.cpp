// The Python tests go deeper. These cover the C++ API, and bring the kernels under the sanitizers.
#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "common/timing.h"
#include "core/tuning/routing_log.h"
#include "thops/layers.h"

namespace {

// Sums of these numbers are exact. Every size leaves a part of a vector, a tile and a leaf.
void check_products(at::Device device, const std::vector<std::string>& strategies) {
  at::manual_seed(0);
  const auto turned = [](const at::Tensor& x) { return x.mT().contiguous().mT(); };
  for (const auto [rows, inner, columns] : {std::array{1, 4610, 1},
                                            {4, 34, 68},
                                            {5, 1030, 37},
                                            {30, 45, 62},
                                            {13, 259, 131},
                                            {131, 270, 70},
                                            {70, 19, 3}}) {
    for (const at::ScalarType dtype : {at::kBFloat16, at::kFloat, at::kDouble}) {
      const at::Tensor a = at::randint(-3, 4, {2, rows, inner}, at::kFloat);
      const at::Tensor b = at::randint(-3, 4, {2, inner, columns}, at::kFloat);
      const at::Tensor expected = a.matmul(b).to(dtype);
      const at::Tensor left = a.to(device, dtype);
      const at::Tensor right = b.to(device, dtype);
      for (const std::string& strategy : strategies) {
        SCOPED_TRACE(testing::Message() << strategy << dtype << a.sizes() << b.sizes());
        thops::RoutingLog log{{strategy}, {}};
        thops::watch_routing(&log);
        const at::Tensor results[] = {thops::matmul(left, turned(right)),
                                      thops::matmul(turned(left), right)};
        thops::watch_routing(nullptr);
        EXPECT_EQ(log.taken, std::vector(2, strategy));
        for (const at::Tensor& result : results) EXPECT_TRUE(result.cpu().equal(expected));
      }
    }
  }
}

TEST(Matmul, MatchesATen) {
  check_products(at::kCPU, {"cpu/matmul/dots", "cpu/matmul/streams", "cpu/matmul/tiles"});
}

TEST(Matmul, MatchesATenOnTheGpu) {
  if (const std::string obstacle = thops::bench::why_no_gpu(); !obstacle.empty())
    GTEST_SKIP() << obstacle;
  check_products(at::kCUDA, {"cuda/matmul/elements", "cuda/matmul/streams", "cuda/matmul/tiles"});
}

}  // namespace
