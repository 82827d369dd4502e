#include "core/mode/problem.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"
#include "ops/support/reduction_rules.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

std::tuple<Tensor, Tensor, Tensor> find_modes(const char* op, const Tensor& self, int64_t dim,
                                              bool keepdim, bool with_counts, bool ignore_nan) {
  Reduction reduction(op, self, dim, keepdim);
  reduction.check_not_empty();
  reduction.check_length_limit();
  Tensor values = reduction.empty_result(self.scalar_type());
  Tensor indices = reduction.empty_result(at::kLong);
  Tensor counts = with_counts ? reduction.empty_result(at::kLong) : Tensor();
  if (reduction.has_work()) {
    const ModeProblem problem{
        .input = reduction.slices(),
        .values = values.mutable_data_ptr(),
        .indices = indices.mutable_data_ptr<int64_t>(),
        .counts = with_counts ? counts.mutable_data_ptr<int64_t>() : nullptr,
        .ignore_nan = ignore_nan,
    };
    run_kernel(self.device(), problem);
  }
  return {std::move(values), std::move(indices), std::move(counts)};
}

std::tuple<Tensor, Tensor> mode_compute(const Tensor& self, int64_t dim, bool keepdim) {
  auto [values, indices, none] =
      find_modes("mode", self, dim, keepdim, /*with_counts=*/false, /*ignore_nan=*/false);
  return {std::move(values), std::move(indices)};
}

auto mode_counts_compute(const Tensor& self, int64_t dim, bool keepdim, bool ignore_nan) {
  return find_modes("mode_counts", self, dim, keepdim, /*with_counts=*/true, ignore_nan);
}

constexpr Operator<mode_compute> kMode(
    "mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<mode_counts_compute> kModeCounts(
    "mode_counts(Tensor self, int dim=-1, bool keepdim=False, *, bool ignore_nan=False) -> "
    "(Tensor values, Tensor indices, Tensor counts)");

auto mode_through(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  const MergedDims merged("mode", self, dim, keepdim);
  return merged.restore(kMode(merged.input(), -1, /*keepdim=*/false));
}

auto mode_counts_through(const Tensor& self, at::IntArrayRef dim, bool keepdim, bool ignore_nan) {
  const MergedDims merged("mode_counts", self, dim, keepdim);
  return merged.restore(kModeCounts(merged.input(), -1, /*keepdim=*/false, ignore_nan));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_selection<kMode>(library);
  define_selection<kModeCounts>(library);
  define_composite(
      library,
      "mode.dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      mode_through);
  define_composite(
      library,
      "mode_counts.dims(Tensor self, int[] dim, bool keepdim=False, *, bool ignore_nan=False) -> "
      "(Tensor values, Tensor indices, Tensor counts)",
      mode_counts_through);
}

}  // namespace ops

std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::kMode(self, dim, keepdim);
}

std::tuple<Tensor, Tensor> mode(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::mode_through(self, dim, keepdim);
}

std::tuple<Tensor, Tensor, Tensor> mode_counts(const Tensor& self, int64_t dim, bool keepdim,
                                               bool ignore_nan) {
  return ops::kModeCounts(self, dim, keepdim, ignore_nan);
}

std::tuple<Tensor, Tensor, Tensor> mode_counts(const Tensor& self, at::IntArrayRef dim,
                                               bool keepdim, bool ignore_nan) {
  return ops::mode_counts_through(self, dim, keepdim, ignore_nan);
}

}  // namespace thops
