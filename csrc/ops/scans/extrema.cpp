// cummax and cummin.
#include "ops/scans/scan.h"
#include "ops/support/autograd.h"
#include "ops/support/dense.h"
#include "ops/support/derivatives.h"
#include "ops/support/registration.h"
#include "thops/scans.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

template <ScanKind Kind>
std::tuple<Tensor, Tensor> extremum_compute(const Tensor& self, int64_t dim) {
  const char* op = Kind == ScanKind::Maximum ? "cummax" : "cummin";
  real_dtype(op, self);
  Tensor indices = empty_on_device_of(self, self.sym_sizes(), at::kLong);
  return {run_scan({op, Kind, dim}, self, self.scalar_type(), indices), indices};
}

// What scatter_add into zeros would give for an extremum's indices, but in a fixed order.
Tensor to_owners_compute(const Tensor& amounts, const Tensor& owners, int64_t dim) {
  constexpr char kOp[] = "_sum_to_owners";
  TORCH_CHECK(amounts.is_floating_point() && owners.scalar_type() == at::kLong &&
                  (amounts.is_meta() ||
                   (owners.sizes() == amounts.sizes() && owners.device() == amounts.device())),
              "thops::", kOp, "(): takes floats, and int64 of the same shape and device");
  return run_scan({kOp, ScanKind::SumToOwners, dim, /*reverse=*/true}, amounts,
                  amounts.scalar_type(), amounts.is_meta() ? owners : dense(owners));
}

constexpr Operator<extremum_compute<ScanKind::Maximum>> kCummax(
    "cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)");
constexpr Operator<extremum_compute<ScanKind::Minimum>> kCummin(
    "cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)");
constexpr Operator<to_owners_compute> kToOwners(
    "_sum_to_owners(Tensor amounts, Tensor owners, int dim) -> Tensor");

// Taking from the owners and summing to them are each other's adjoints.
template <bool Takes>
void attach_owners(const Tensor& result, const Tensor& input, const Tensor& owners, int64_t dim) {
  const auto apply = [dim](bool takes, const Tensor& amounts, const Tensor& indices) {
    return takes ? amounts.gather(dim, indices) : kToOwners(amounts, indices, dim);
  };
  const auto backward = [apply](const Tensor& grad, const Tensors& saved,
                                const std::vector<bool>&) {
    return Tensors{apply(!Takes, grad, saved[0])};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors&) {
    return apply(Takes, tangents[0], owners);
  };
  attach_derivatives(result, {Takes ? "ThopsRunningExtremumBackward" : "ThopsSumToOwnersBackward",
                              {input},
                              {owners},
                              false,
                              backward,
                              tangent,
                              {dim}});
}

template <const auto& Op>
std::tuple<Tensor, Tensor> extremum_autograd(const Tensor& self, int64_t dim) {
  auto results = below_autograd([&] { return Op(self, dim); });
  if (wants_derivative(self))
    attach_owners<true>(std::get<0>(results), self, std::get<1>(results), dim);
  return results;
}

Tensor to_owners_autograd(const Tensor& amounts, const Tensor& owners, int64_t dim) {
  Tensor result = below_autograd([&] { return kToOwners(amounts, owners, dim); });
  if (wants_derivative(amounts)) attach_owners<false>(result, amounts, owners, dim);
  return result;
}

template <const auto& Op>
std::tuple<Tensor, Tensor> extremum_vmap(const Tensor& self, int64_t dim) {
  return vmap_along(Op.name(), self, dim, Op);
}

Tensor to_owners_vmap(const Tensor& amounts, const Tensor& owners, int64_t dim) {
  const VmapPair batch(amounts, owners);
  if (!batch.is_batched()) return kToOwners(amounts, owners, dim);
  if (amounts.dim() == 0) return batch.wrap(batch.first().clone());
  return batch.wrap(
      kToOwners(batch.first(), batch.second(), physical_dim(kToOwners.name(), amounts, dim)));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kCummax.define_kernel(library, extremum_autograd<kCummax>, extremum_vmap<kCummax>);
  kCummin.define_kernel(library, extremum_autograd<kCummin>, extremum_vmap<kCummin>);
  kToOwners.define_kernel(library, to_owners_autograd, to_owners_vmap);
}

}  // namespace ops

std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim) {
  return ops::kCummax(self, dim);
}

std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim) {
  return ops::kCummin(self, dim);
}

}  // namespace thops
