#include "core/sorting/problem.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/device.h"
#include "ops/support/reduction_rules.h"
#include "thops/sorting.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

std::tuple<Tensor, Tensor> sort_slices(const char* op, const Tensor& self, int64_t dim,
                                       bool descending, bool with_values) {
  Reduction reduction(op, self, dim, /*keepdim=*/true);
  reduction.check_length_limit();
  const auto results_like = [&](const Tensor& like) {
    return std::tuple(
        with_values ? empty_on_device_of(self, like.sym_sizes(), self.scalar_type()) : Tensor(),
        empty_on_device_of(self, like.sym_sizes(), at::kLong));
  };
  if (self.is_meta() || self.numel() == 0) return results_like(self);
  const auto sort_like = [&](const Tensor& like, const SliceInput& input) {
    auto [values, indices] = results_like(like);
    run_kernel(self.device(),
               SortProblem{.input = input,
                           .is_descending = descending,
                           .values = with_values ? values.mutable_data_ptr() : nullptr,
                           .indices = indices.mutable_data_ptr<int64_t>()});
    return std::tuple(values, indices);
  };
  const int64_t length = reduction.length().expect_int();
  if (self.is_cpu()) return sort_like(self, reduction.slices(length));

  // A GPU takes dense rows. Other layouts are transposed on the way in and out, which is faster
  // than moving the elements of columns one by one.
  const int64_t own_dim = wrap_dim(op, dim, self.dim());
  const bool is_last = own_dim >= self.dim() - 1;
  Tensor rows = dense(is_last ? self : self.movedim(own_dim, -1));
  const int64_t count = rows.numel() / length;
  const SlicePlan plan{.length = length, .slices = count, .batch = {{count, length, length}}};
  auto [values, indices] =
      sort_like(rows, {.plan = plan, .data = rows.const_data_ptr(), .dtype = real_dtype(op, self)});
  if (is_last) return {values, indices};
  rows.reset();
  if (with_values) values = dense(values.movedim(-1, own_dim));
  return {values, dense(indices.movedim(-1, own_dim))};
}

std::tuple<Tensor, Tensor> sort_compute(const Tensor& self, int64_t dim, bool descending,
                                        bool /*stable*/) {
  return sort_slices("sort", self, dim, descending, /*with_values=*/true);
}

Tensor argsort_compute(const Tensor& self, int64_t dim, bool descending, bool /*stable*/) {
  return std::get<1>(sort_slices("argsort", self, dim, descending, /*with_values=*/false));
}

constexpr Operator<sort_compute> kSort(
    "sort(Tensor self, int dim=-1, bool descending=False, bool stable=True) -> (Tensor values, "
    "Tensor indices)");
constexpr Operator<argsort_compute> kArgsort(
    "argsort(Tensor self, int dim=-1, bool descending=False, bool stable=True) -> Tensor");

std::tuple<Tensor, Tensor> sort_autograd(const Tensor& self, int64_t dim, bool descending,
                                         bool stable) {
  return differentiate_selection(self, dim, /*keepdim=*/true,
                                 [&] { return kSort(self, dim, descending, stable); });
}

Tensor argsort_autograd(const Tensor& self, int64_t dim, bool descending, bool stable) {
  return below_autograd([&] { return kArgsort(self, dim, descending, stable); });
}

template <const auto& Op>
auto sort_vmap(const Tensor& self, int64_t dim, bool descending, bool stable) {
  return vmap_along(Op.name(), self, dim, [&](const Tensor& input, int64_t along) {
    return Op(input, along, descending, stable);
  });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kSort.define_kernel(library, sort_autograd, sort_vmap<kSort>);
  kArgsort.define_kernel(library, argsort_autograd, sort_vmap<kArgsort>);
}

}  // namespace ops

std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim, bool descending) {
  return ops::kSort(self, dim, descending, /*stable=*/true);
}

Tensor argsort(const Tensor& self, int64_t dim, bool descending) {
  return ops::kArgsort(self, dim, descending, /*stable=*/true);
}

}  // namespace thops
