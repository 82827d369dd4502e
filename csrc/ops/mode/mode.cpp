#include "core/mode/problem.h"
#include "ops/support/autograd.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;

std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim, bool keepdim) {
  static const auto handle =
      ops::find_operator<std::tuple<Tensor, Tensor>(const Tensor&, int64_t, bool)>("mode");
  return handle.call(self, dim, keepdim);
}

std::tuple<Tensor, Tensor, Tensor> mode_counts(const Tensor& self, int64_t dim, bool keepdim,
                                               bool ignore_nan) {
  static const auto handle =
      ops::find_operator<std::tuple<Tensor, Tensor, Tensor>(const Tensor&, int64_t, bool, bool)>(
          "mode_counts");
  return handle.call(self, dim, keepdim, ignore_nan);
}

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
    THOPS_RUN_KERNEL(mode, self.device(), problem);
  }
  return {std::move(values), std::move(indices), std::move(counts)};
}

std::tuple<Tensor, Tensor> mode_compute(const Tensor& self, int64_t dim, bool keepdim) {
  auto [values, indices, none] =
      find_modes("mode", self, dim, keepdim, /*with_counts=*/false, /*ignore_nan=*/false);
  return {std::move(values), std::move(indices)};
}

auto mode_autograd(const Tensor& self, int64_t dim, bool keepdim) {
  return differentiate_selection(self, dim, keepdim,
                                 [&] { return thops::mode(self, dim, keepdim); });
}

auto mode_vmap(const Tensor& self, int64_t dim, bool keepdim) {
  return vmap_reduction("mode", self, dim, keepdim, [](const Tensor& x, int64_t d, bool keep) {
    return thops::mode(x, d, keep);
  });
}

auto mode_counts_compute(const Tensor& self, int64_t dim, bool keepdim, bool ignore_nan) {
  return find_modes("mode_counts", self, dim, keepdim, /*with_counts=*/true, ignore_nan);
}

auto mode_counts_autograd(const Tensor& self, int64_t dim, bool keepdim, bool ignore_nan) {
  return differentiate_selection(self, dim, keepdim,
                                 [&] { return mode_counts(self, dim, keepdim, ignore_nan); });
}

auto mode_counts_vmap(const Tensor& self, int64_t dim, bool keepdim, bool ignore_nan) {
  return vmap_reduction(
      "mode_counts", self, dim, keepdim,
      [&](const Tensor& x, int64_t d, bool keep) { return mode_counts(x, d, keep, ignore_nan); });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_operator<mode_compute, mode_autograd, mode_vmap>(
      library,
      "mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)");
  define_operator<mode_counts_compute, mode_counts_autograd, mode_counts_vmap>(
      library,
      "mode_counts(Tensor self, int dim=-1, bool keepdim=False, *, bool ignore_nan=False) -> "
      "(Tensor values, Tensor indices, Tensor counts)");
}

}  // namespace ops
}  // namespace thops
