// transpose and permute: copies, where torch's are views.
#include "core/layout/permute.h"

#include <ATen/native/Resize.h>

#include <algorithm>

#include "ops/layout/permute.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/derivatives.h"
#include "ops/support/device.h"
#include "ops/support/overlap.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "ops/tuning/tables.h"
#include "thops/layout.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

// `dims` counted from the front.
at::DimVector checked_permutation(at::IntArrayRef dims, int64_t rank) {
  TORCH_CHECK(std::ssize(dims) == rank, "thops::permute(): dims is ", dims,
              ", but must name each of the input's ", rank, " dims once");
  at::DimVector wrapped;
  for (const int64_t dim : dims) {
    const int64_t next = wrap_dim("permute", dim, rank, "a dim");
    TORCH_CHECK(std::ranges::count(wrapped, next) == 0, "thops::permute(): dims is ", dims,
                ", but must not name dim ", next, " twice");
    wrapped.push_back(next);
  }
  return wrapped;
}

at::DimVector swapped_dims(const Tensor& self, int64_t dim0, int64_t dim1) {
  at::DimVector dims = all_dims(self.dim());
  dim0 = wrap_dim("transpose", dim0, self.dim(), "dim0");
  dim1 = wrap_dim("transpose", dim1, self.dim(), "dim1");
  if (!dims.empty()) std::swap(dims[dim0], dims[dim1]);
  return dims;
}

template <class T>
c10::SmallVector<T, 8> permuted(c10::ArrayRef<T> values, at::IntArrayRef dims) {
  c10::SmallVector<T, 8> result;
  for (const int64_t dim : dims) result.push_back(values[dim]);
  return result;
}

Tensor permute_compute(const Tensor& self, at::IntArrayRef dims) {
  const at::DimVector order = checked_permutation(dims, self.dim());
  Tensor result = empty_on_device_of(self, permuted(self.sym_sizes(), order), self.scalar_type());
  copy_permuted(self, order, result);
  return result;
}

Tensor permute_autograd(const Tensor& self, at::IntArrayRef dims) {
  Tensor result = below_autograd([&] { return thops::permute(self, dims); });
  if (!wants_derivative(self)) return result;
  at::DimVector inverse(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) inverse[wrap_dim("permute", dims[i], self.dim())] = i;
  const auto backward = [inverse](const Tensor& grad, const Tensors&, const std::vector<bool>&) {
    return Tensors{thops::permute(grad, inverse)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors&) {
    return thops::permute(tangents[0], dims);
  };
  attach_derivatives(result,
                     {"ThopsPermuteBackward", {self}, {}, false, backward, tangent, {dims}});
  return result;
}

Tensor permute_vmap(const Tensor& self, at::IntArrayRef dims) {
  const VmapInput batch(self);
  if (!batch.is_batched()) return thops::permute(self, dims);
  at::DimVector shifted = {0};
  for (const int64_t dim : checked_permutation(dims, self.dim())) shifted.push_back(dim + 1);
  return batch.wrap(thops::permute(batch.physical(), shifted));
}

void check_out_type(const std::string& op, const Tensor& self, const Tensor& out) {
  TORCH_CHECK(out.scalar_type() == self.scalar_type() && out.device() == self.device(),
              "thops::", op, "(): out has dtype ", out.scalar_type(), " on ", out.device(),
              ", but must have dtype ", self.scalar_type(), " on ", self.device());
  TORCH_CHECK(!wants_derivative(self) && !wants_derivative(out), "thops::", op,
              "(): out= does not support automatic differentiation");
}

// The work of the out= forms. torch.compile can trace a mutating operator only if it returns
// nothing.
void permute_into(const Tensor& self, at::IntArrayRef dims, const Tensor& out,
                  const std::string& op) {
  const at::DimVector order = checked_permutation(dims, self.dim());
  check_out_type(op, self, out);
  TORCH_CHECK(out.sym_sizes() == c10::SymIntArrayRef(permuted(self.sym_sizes(), order)),
              "thops::", op, "(): out has shape ", out.sym_sizes(), ", but must have the result's");
  if (!self.is_meta() && out.numel() > 0) {
    TORCH_CHECK(out.is_non_overlapping_and_dense() || !may_overlap_itself(footprint_of(out).layout),
                "thops::", op, "(): out has shape ", out.sizes(), " and strides ", out.strides(),
                ", but its elements must not share memory");
    TORCH_CHECK(!may_overlap(footprint_of(self), footprint_of(out)), "thops::", op,
                "(): out overlaps the input, but must not share memory with it");
  }
  out.unsafeGetTensorImpl()->bump_version();
  const at::AutoDispatchBelowADInplaceOrView guard;
  copy_permuted(self, order, out);
}

constexpr Operator<permute_into> kPermuteInto(
    "_permute_into(Tensor source, int[] dims, Tensor(a!) out, str op) -> ()");

const Tensor& write_permuted(const std::string& op, const Tensor& self, at::IntArrayRef dims,
                             const Tensor& out) {
  check_out_type(op, self, out);
  const auto sizes = permuted(self.sym_sizes(), checked_permutation(dims, self.dim()));
  if (out.sym_sizes() != c10::SymIntArrayRef(sizes)) {
    TORCH_CHECK(!out.is_alias_of(self), "thops::", op, "(): out has shape ", out.sym_sizes(),
                ", but must have shape ", c10::SymIntArrayRef(sizes),
                ": it shares the input's storage, and could overlap the input once resized");
    at::native::resize_output_symint(out, sizes);
  }
  kPermuteInto(self, dims, out, op);
  return out;
}

const Tensor& permute_with_out(const Tensor& self, at::IntArrayRef dims, const Tensor& out) {
  return write_permuted("permute", self, dims, out);
}

Tensor transpose_composite(const Tensor& self, int64_t dim0, int64_t dim1) {
  return thops::permute(self, swapped_dims(self, dim0, dim1));
}

const Tensor& transpose_with_out(const Tensor& self, int64_t dim0, int64_t dim1,
                                 const Tensor& out) {
  return write_permuted("transpose", self, swapped_dims(self, dim0, dim1), out);
}

constexpr Operator<permute_compute> kPermute("permute(Tensor self, int[] dims) -> Tensor");
constexpr Operator<permute_with_out> kPermuteOut(
    "permute.out(Tensor self, int[] dims, *, Tensor(a!) out) -> Tensor(a!)");
constexpr Operator<transpose_composite> kTranspose(
    "transpose(Tensor self, int dim0, int dim1) -> Tensor");
constexpr Operator<transpose_with_out> kTransposeOut(
    "transpose.out(Tensor self, int dim0, int dim1, *, Tensor(a!) out) -> Tensor(a!)");

}  // namespace

void copy_permuted(const Tensor& self, at::IntArrayRef dims, const Tensor& out) {
  if (self.is_meta() || out.numel() == 0) return;
  const auto strides = permuted(self.strides(), dims);
  const PermuteProblem problem{
      static_cast<const std::byte*>(self.const_data_ptr()),
      static_cast<std::byte*>(out.mutable_data_ptr()), &tuning_table(self.device()),
      plan_copy(out.sizes(), strides, out.strides(), static_cast<int>(self.element_size()))};
  run_kernel(self.device(), problem);

  if (self.is_conj() != out.is_conj()) out.conj_physical_();
  if (self.is_neg() != out.is_neg()) out.neg_();
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kPermute.define_kernel(library, permute_autograd, permute_vmap);
  kPermuteOut.define_composite(library);
  kTranspose.define_composite(library);
  kTransposeOut.define_composite(library);
  kPermuteInto.define_kernel(library, nullptr, nullptr);
  kPermuteInto.skip_autograd(library);
  for (const Schema& each : std::initializer_list<Schema>{kPermute, kPermuteOut, kTranspose,
                                                          kTransposeOut, kPermuteInto})
    each.keep_views(library);
}

}  // namespace ops

Tensor permute(const Tensor& self, at::IntArrayRef dims) {
  return ops::kPermute(self, dims);
}

Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  return ops::kTranspose(self, dim0, dim1);
}

const Tensor& permute_out(const Tensor& out, const Tensor& self, at::IntArrayRef dims) {
  return ops::kPermuteOut(self, dims, out);
}

const Tensor& transpose_out(const Tensor& out, const Tensor& self, int64_t dim0, int64_t dim1) {
  return ops::kTransposeOut(self, dim0, dim1, out);
}

}  // namespace thops
