// label, fill_holes and distance_transform. None of them has a derivative.
#include "thops/regions.h"

#include <algorithm>

#include "core/regions/problem.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/device.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"

namespace thops {

using at::Tensor;
using TensorPair = std::tuple<Tensor, Tensor>;

namespace ops {
namespace {

constexpr char kDistanceName[] = "distance_transform";

void check_images(const char* op, const Tensor& input, int64_t ndim) {
  real_dtype(op, input);
  check_ndim(op, ndim);
  TORCH_CHECK(input.dim() >= ndim, "thops::", op, "(): input has ", input.dim(),
              " dims, but must have at least ndim, which is ", ndim);
}

// Calls run(images, the number of the first, the position of its first pixel) for as many images at
// a time as a kernel can count.
template <class Run>
void for_each_batch(const char* op, const Tensor& input, int64_t ndim, Run run) {
  const auto size = [&](int64_t dim) { return -dim <= ndim ? input.size(dim) : 1; };
  const int64_t pixels = size(-3) * size(-2) * size(-1);
  TORCH_CHECK(pixels <= RegionImages::kMaxPixels, "thops::", op, "(): an image has ", pixels,
              " pixels, but may have at most ", RegionImages::kMaxPixels);
  const Tensor images = dense(input);
  const int64_t count = input.numel() / pixels;
  const int64_t most = RegionImages::kMaxPixels / pixels;
  for (int64_t first = 0; first < count; first += most) {
    run(RegionImages{static_cast<const char*>(images.const_data_ptr()) +
                         first * pixels * input.element_size(),
                     real_dtype(op, input), static_cast<int>(std::min(count - first, most)),
                     static_cast<int>(size(-3)), static_cast<int>(size(-2)),
                     static_cast<int>(size(-1))},
        first, first * pixels);
  }
}

int64_t neighbours_for(const char* op, const Tensor& input, int64_t ndim, int64_t connectivity) {
  check_images(op, input, ndim);
  TORCH_CHECK(connectivity >= 1 && connectivity <= ndim, "thops::", op, "(): connectivity is ",
              connectivity, ", but must be from 1 to ndim, which is ", ndim);
  int64_t neighbours = 0;
  for (int i = 0; i < RegionProblem::kNeighbours; ++i) {
    const bool is_in_image = ndim == 3 || (i / 9 == 1 && (ndim == 2 || i / 3 % 3 == 1));
    if (is_in_image && (i / 9 != 1) + (i / 3 % 3 != 1) + (i % 3 != 1) <= connectivity)
      neighbours |= 1 << i;
  }
  return neighbours;
}

// With `fills`, the first result is the filled mask, and the counts are left empty.
TensorPair regions_compute(const Tensor& input, int64_t ndim, int64_t neighbours, bool fills) {
  const char* op = fills ? "fill_holes" : "label";
  check_images(op, input, ndim);
  const c10::SymInt none = 0;
  Tensor result = empty_on_device_of(input, input.sym_sizes(), fills ? at::kBool : at::kInt);
  c10::SymDimVector batch(input.sym_sizes().begin(), input.sym_sizes().end() - ndim);
  if (fills) batch.push_back(none);
  Tensor counts = empty_on_device_of(input, batch, at::kLong);
  if (input.is_meta()) return {result, counts};
  if (input.numel() == 0) return {result, counts.zero_()};
  for_each_batch(op, input, ndim, [&](const RegionImages& images, int64_t first, int64_t position) {
    RegionProblem problem{
        images, static_cast<uint32_t>(neighbours), static_cast<int>(ndim), nullptr, nullptr,
        nullptr};
    if (fills) {
      problem.filled = static_cast<uint8_t*>(result.mutable_data_ptr()) + position;
    } else {
      problem.labels = result.mutable_data_ptr<int32_t>() + position;
      problem.counts = counts.mutable_data_ptr<int64_t>() + first;
    }
    run_kernel(input.device(), problem);
  });
  return {result, counts};
}

void check_distances(const Tensor& input, int64_t ndim, at::ArrayRef<double> sampling,
                     at::ScalarType dtype) {
  check_images(kDistanceName, input, ndim);
  const auto is_allowed = [](double spacing) { return spacing >= 1e-100 && spacing <= 1e100; };
  TORCH_CHECK((sampling.size() <= 1 || std::ssize(sampling) == ndim) &&
                  std::ranges::all_of(sampling, is_allowed),
              "thops::", kDistanceName, "(): sampling is ", sampling,
              ", but must be one number from 1e-100 to 1e100, or one for each of the ", ndim,
              " dims");
  TORCH_CHECK(dtype == at::kFloat || dtype == at::kDouble, "thops::", kDistanceName,
              "(): dtype is ", dtype, ", but must be float32 or float64");
}

// Dims of size 1 move to the front, and take the spacing of another, so that no pass is spent on
// them.
DistanceProblem without_flat_dims(const RegionImages& images, at::ArrayRef<double> sampling) {
  const int given[3] = {images.depth, images.height, images.width};
  int sizes[3] = {1, 1, 1};
  DistanceProblem problem{images, {1, 1, 1}, false, nullptr, nullptr};
  for (int dim = 2, next = 2; dim >= 0; --dim) {
    if (given[dim] == 1) continue;
    const int64_t entry = std::max<int64_t>(std::ssize(sampling) - 3 + dim, 0);
    std::fill_n(problem.sampling, next + 1, sampling.empty() ? 1 : sampling[entry]);
    sizes[next--] = given[dim];
  }
  problem.depth = sizes[0];
  problem.height = sizes[1];
  problem.width = sizes[2];
  return problem;
}

// Without `with_indices`, the second result has a last dim of size 0 in place of an image.
TensorPair distances_compute(const Tensor& input, int64_t ndim, at::ArrayRef<double> sampling,
                             at::ScalarType dtype, bool with_indices) {
  check_distances(input, ndim, sampling, dtype);
  c10::SymDimVector sizes(input.sym_sizes().begin(), input.sym_sizes().end());
  Tensor distances = empty_on_device_of(input, sizes, dtype);
  if (!with_indices) sizes.back() = 0;
  Tensor indices = empty_on_device_of(input, sizes, at::kLong);
  if (input.is_meta() || input.numel() == 0) return {distances, indices};
  for_each_batch(
      kDistanceName, input, ndim, [&](const RegionImages& images, int64_t, int64_t position) {
        DistanceProblem problem = without_flat_dims(images, sampling);
        problem.is_double = dtype == at::kDouble;
        problem.distances =
            static_cast<char*>(distances.mutable_data_ptr()) + position * distances.element_size();
        if (with_indices) problem.indices = indices.mutable_data_ptr<int64_t>() + position;
        run_kernel(input.device(), problem);
      });
  return {distances, indices};
}

constexpr Operator<regions_compute> kRegions(
    "_regions(Tensor input, int ndim, int neighbours, bool fills) -> (Tensor, Tensor)");
constexpr Operator<distances_compute> kDistances(
    "_distances(Tensor input, int ndim, float[] sampling, ScalarType dtype, bool with_indices) -> "
    "(Tensor, Tensor)");

// A batch is one more dim in front.
template <const auto& Op, class... Arguments>
TensorPair with_batch(const Tensor& input, Arguments... arguments) {
  const VmapInput batch(input);
  const TensorPair results = Op(batch.physical(), arguments...);
  return batch.is_batched() ? batch.wrap(results) : results;
}

TensorPair label_composite(const Tensor& self, int64_t ndim, int64_t connectivity) {
  return kRegions(self, ndim, neighbours_for("label", self, ndim, connectivity), false);
}

Tensor fill_composite(const Tensor& self, int64_t ndim, int64_t connectivity) {
  return std::get<0>(
      kRegions(self, ndim, neighbours_for("fill_holes", self, ndim, connectivity), true));
}

template <bool WithIndices>
auto distance_composite(const Tensor& self, int64_t ndim,
                        std::optional<at::ArrayRef<double>> sampling,
                        std::optional<at::ScalarType> dtype) {
  const at::ArrayRef<double> spacings = sampling.value_or(at::ArrayRef<double>());
  check_distances(self, ndim, spacings, dtype.value_or(at::kFloat));
  TensorPair results = kDistances(self, ndim, spacings, dtype.value_or(at::kFloat), WithIndices);
  if constexpr (WithIndices) {
    return results;
  } else {
    return std::get<0>(results);
  }
}

constexpr Operator<label_composite> kLabel(
    "label(Tensor self, int ndim=2, int connectivity=1) -> (Tensor labels, Tensor counts)");
constexpr Operator<fill_composite> kFillHoles(
    "fill_holes(Tensor self, int ndim=2, int connectivity=1) -> Tensor");
constexpr Operator<distance_composite<false>> kDistanceTransform(
    "distance_transform(Tensor self, int ndim=2, *, float[]? sampling=None, "
    "ScalarType? dtype=None) -> Tensor");
constexpr Operator<distance_composite<true>> kDistancesAndIndices(
    "distance_transform.indices(Tensor self, int ndim=2, *, float[]? sampling=None, "
    "ScalarType? dtype=None) -> (Tensor distances, Tensor indices)");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kRegions.define_kernel(library, nullptr, with_batch<kRegions, int64_t, int64_t, bool>);
  kRegions.skip_autograd(library);
  kDistances.define_kernel(
      library, nullptr,
      with_batch<kDistances, int64_t, at::ArrayRef<double>, at::ScalarType, bool>);
  kDistances.skip_autograd(library);
  kLabel.define_composite(library);
  kFillHoles.define_composite(library);
  kDistanceTransform.define_composite(library);
  kDistancesAndIndices.define_composite(library);
}

}  // namespace ops

TensorPair label(const Tensor& self, int64_t ndim, int64_t connectivity) {
  return ops::kLabel(self, ndim, connectivity);
}

Tensor fill_holes(const Tensor& self, int64_t ndim, int64_t connectivity) {
  return ops::kFillHoles(self, ndim, connectivity);
}

Tensor distance_transform(const Tensor& self, int64_t ndim, at::ArrayRef<double> sampling,
                          at::ScalarType dtype) {
  return ops::kDistanceTransform(self, ndim, sampling, dtype);
}

TensorPair distance_transform_with_indices(const Tensor& self, int64_t ndim,
                                           at::ArrayRef<double> sampling, at::ScalarType dtype) {
  return ops::kDistancesAndIndices(self, ndim, sampling, dtype);
}

}  // namespace thops
