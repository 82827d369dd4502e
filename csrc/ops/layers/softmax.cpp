// These have derivatives of their own, which read the result as torch's do. The next layer saves
// that anyway.
#include "ops/layers/softmax.h"

#include "ops/layers/common.h"
#include "ops/support/autograd.h"
#include "ops/support/derivatives.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/layers.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

using CastTo = std::optional<at::ScalarType>;

// A longer slice is read again for each round, so it gets a formula with one round fewer and one
// exponential more. The bits depend on this.
constexpr int64_t kLongestKeptSlice = 1 << 18;

constexpr const char* softmax_name(bool is_log) {
  return is_log ? "log_softmax" : "softmax";
}

template <bool IsLog>
Tensor softmax_compute(const Tensor& self, at::IntArrayRef dim, CastTo dtype) {
  const char* op = softmax_name(IsLog);
  real_dtype(op, self);
  const at::ScalarType wanted = dtype.value_or(self.scalar_type());
  check_floats(op, dtype ? "the result" : "input", wanted);
  const Domain domain{self.sym_sizes(), SliceDims::of(op, dim, self.dim()).from_last};
  const c10::SymInt length = slice_length(self, reduced_dims(op, dim, self.dim()));
  std::string text = "input -> x = " + name_in_programs(wanted) + "(input);";
  if (IsLog || !TORCH_STATICALLY_KNOWN_TRUE(length.sym_gt(kLongestKeptSlice))) {
    text.append(op).append("(x)");
  } else {
    text +=
        "peak = amax(x); all = (1 + excess(x)) * 18446744073709551616.0 + (peak - peak);"
        "normalise(lifted_exp(x - peak), all)";
  }
  return in_plain_order(evaluate_slices({text, self, {}, {}, domain})[0]);
}

constexpr Operator<softmax_compute<false>> kSoftmax(
    "softmax(Tensor self, int[1] dim=-1, ScalarType? dtype=None) -> Tensor");
constexpr Operator<softmax_compute<true>> kLogSoftmax(
    "log_softmax(Tensor self, int[1] dim=-1, ScalarType? dtype=None) -> Tensor");

Tensor from_result(const char* formula, const Tensor& amounts, const Tensor& result,
                   at::IntArrayRef dim, at::ScalarType dtype) {
  const DimSet dims = SliceDims::of("softmax", dim, result.dim()).from_last;
  return call_slices("y, d -> " + name_in_programs(dtype) + formula, {{result}, {amounts}},
                     {result.sym_sizes(), dims, {}, /*contract=*/true})[0];
}

template <const auto& Op, bool IsLog>
Tensor softmax_autograd(const Tensor& self, at::IntArrayRef dim, CastTo dtype) {
  Tensor result = below_autograd([&] { return Op(self, dim, dtype); });
  if (!wants_derivative(self)) return result;
  const auto backward = [dims = dim.vec(), dtype = self.scalar_type()](
                            const Tensor& grad, const Tensors& saved, const std::vector<bool>&) {
    return Tensors{softmax_gradient(IsLog, grad, saved[0], dims, dtype)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return IsLog ? from_result("(d - sum(exp(y) * d))", tangents[0], saved[0], dim,
                               result.scalar_type())
                 : softmax_gradient(false, tangents[0], saved[0], dim, result.scalar_type());
  };
  attach_derivatives(result, {IsLog ? "ThopsLogSoftmaxBackward" : "ThopsSoftmaxBackward",
                              {self},
                              {},
                              true,
                              backward,
                              tangent,
                              {dim}});
  return result;
}

template <const auto& Op>
Tensor softmax_vmap(const Tensor& self, at::IntArrayRef dim, CastTo dtype) {
  const VmapInput batch(self);
  if (!batch.is_batched()) return Op(self, dim, dtype);
  at::DimVector dims = dim_list(reduced_dims(Op.name(), dim, self.dim()));
  if (self.dim() == 0) return batch.wrap(Op(batch.physical().unsqueeze(1), 1, dtype).squeeze(1));
  for (int64_t& each : dims) ++each;
  return batch.wrap(Op(batch.physical(), dims, dtype));
}

}  // namespace

Tensor softmax_gradient(bool is_log, const Tensor& grad, const Tensor& result, at::IntArrayRef dim,
                        at::ScalarType dtype) {
  return from_result(is_log ? "(d - exp(y) * sum(d))" : "(y * (d - sum(d * y)))", grad, result, dim,
                     dtype);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kSoftmax.define_kernel(library, softmax_autograd<kSoftmax, false>, softmax_vmap<kSoftmax>);
  kLogSoftmax.define_kernel(library, softmax_autograd<kLogSoftmax, true>,
                            softmax_vmap<kLogSoftmax>);
}

}  // namespace ops

Tensor softmax(const Tensor& self, at::IntArrayRef dim, std::optional<at::ScalarType> dtype) {
  return ops::kSoftmax(self, dim, dtype);
}

Tensor log_softmax(const Tensor& self, at::IntArrayRef dim, std::optional<at::ScalarType> dtype) {
  return ops::kLogSoftmax(self, dim, dtype);
}

}  // namespace thops
