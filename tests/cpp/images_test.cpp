// Footprints, morphology and regions through the C++ API. This is also their workload for the
// sanitizers.
#include <ATen/ops/tensor.h>
#include <gtest/gtest.h>
#include <thops/thops.h>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"

namespace thops::bench {
namespace {

using Sizes = std::vector<int64_t>;
using Tensors = std::vector<at::Tensor>;

Tensors with_footprint(const at::Tensor& given, double radius, int64_t ndim) {
  const at::Tensor input = given.detach().requires_grad_(given.is_floating_point());
  const at::Tensor footprint = disk(radius, ndim);
  const Sizes origin = {1};
  const WindowOptions shifted{.footprint = footprint, .origin = origin};
  const WindowOptions gaps{.footprint = footprint, .ignore_nan = true};
  Tensors results = {dilation(input, {}, shifted), erosion(input, {}, gaps, {}, {"circular"}),
                     median_filter(input, {}, {"ignore"}, shifted),
                     median_filter(input, {}, {"constant", 1}, gaps),
                     mode_filter(input, {}, {"ignore"}, shifted)};
  if (input.scalar_type() == at::kBool) return results;
  const at::Tensor heights = make_input({footprint.sizes().vec(), 0}, at::kFloat, Data::Few);
  results.push_back(closing(input, {}, shifted, heights.to(input.device())));
  const at::Tensor sigmas = make_input({{input.size(0), ndim}, 0}, at::kFloat, Data::Normal).abs();
  results.push_back(gaussian_filter(input, footprint.sizes(), sigmas.to(input.device())));
  if (!input.requires_grad()) return results;
  for (const at::Tensor& result : results) result.backward(given.detach());
  results.push_back(input.grad());
  return results;
}

Tensors on_regions(const at::Tensor& input, int64_t ndim) {
  const auto [labels, counts] = label(input, ndim, ndim);
  const std::vector<double> sampling = {0.3, 1.7, 1};
  const auto [distances, indices] =
      distance_transform_with_indices(input, ndim, at::ArrayRef(sampling).slice(3 - ndim));
  return {labels,    counts,  std::get<0>(label(input, ndim)), fill_holes(input, ndim),
          distances, indices, distance_transform(input, ndim)};
}

// `move` gives another tensor with the same elements.
template <class Move>
void expect_same_results(Move move) {
  const auto expect_same = [&](const at::Tensor& input, auto run) {
    const Tensors expected = run(input);
    const Tensors actual = run(move(input));
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(same_bits({actual[i]}, {expected[i]}))
          << i << " " << input.sizes() << input.dtype();
  };
  const std::pair<Sizes, double> cases[] = {
      {{2, 2100}, 40}, {{2, 70, 131}, 2}, {{1, 45, 37}, 5}, {{3, 5, 3}, 12}, {{2, 5, 9, 34}, 2}};
  for (const at::ScalarType dtype : {at::kBool, at::kShort, at::kFloat, at::kDouble}) {
    for (const auto& each : cases) {
      const int64_t ndim = std::ssize(each.first) - 1;
      const at::Tensor input =
          make_input({each.first, 0}, dtype, dtype == at::kShort ? Data::Normal : Data::Few);
      if (input.is_floating_point()) input.view(-1)[1].mul_(0).neg_();
      expect_same(input, [&](const at::Tensor& x) { return with_footprint(x, each.second, ndim); });
      expect_same(input, [&](const at::Tensor& x) { return on_regions(x, ndim); });
    }
  }
  for (const Sizes& shape : {Sizes{700, 301}, Sizes{40'000, 2}, Sizes{30, 40, 50}}) {
    const at::Tensor noise = make_input({shape, 0}, at::kFloat, Data::Normal);
    for (const double threshold : {0.0, -3.7})
      expect_same(noise.gt(threshold), [&](const at::Tensor& x) { return on_regions(x, x.dim()); });
  }
}

TEST(Images, GiveTheSameBitsForAnyStridesOnTheCpu) {
  expect_same_results([](const at::Tensor& input) { return input.mT().contiguous().mT(); });
}

TEST(Images, GiveTheSameBitsOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  expect_same_results([](const at::Tensor& input) { return input.to(at::kCUDA); });
}

// Its kernel is compiled for the footprint.
TEST(Images, OfManyPixelsHaveTheSameMediansOnTheGpu) {
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  const at::Tensor input = make_input({{301, 290}, 0}, at::kFloat, Data::Normal);
  for (const double radius : {2, 5}) {
    const WindowOptions options{.footprint = disk(radius)};
    EXPECT_TRUE(same_bits({median_filter(input.to(at::kCUDA), {}, {}, options)},
                          {median_filter(input, {}, {}, options)}));
  }
}

TEST(Images, HaveTheDocumentedResults) {
  const at::Tensor signal = at::tensor({0, 5, 5, 0, 7});
  EXPECT_TRUE(dilation(signal, {2}).equal(at::tensor({5, 5, 5, 7, 7})));
  EXPECT_TRUE(top_hat(signal, {3}).equal(at::tensor({0, 5, 5, 0, 7})));
  EXPECT_TRUE(std::get<0>(label(signal, 1)).equal(at::tensor({0, 1, 1, 0, 2})));
  EXPECT_TRUE(distance_transform(signal, 1, 2).equal(at::tensor({0.0F, 2.0F, 2.0F, 0.0F, 2.0F})));
  EXPECT_EQ(quantile_filter(signal, {2}, 0.5)[1].item<double>(), 2.5);
}

}  // namespace
}  // namespace thops::bench
