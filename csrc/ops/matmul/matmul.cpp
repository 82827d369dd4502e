#include <ATen/ExpandUtils.h>

#include "core/matmul/problem.h"
#include "core/strides/merge_dims.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/derivatives.h"
#include "ops/support/device.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/layers.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

// A factor with no more lines than this goes on the left, where the kernels expect few.
constexpr int64_t kFewLines = 32;

c10::SymIntArrayRef batch_of(const Tensor& matrices) {
  return matrices.sym_sizes().slice(0, matrices.dim() - 2);
}

// Returns false if the batch has too many dims. Both factors have all of them.
bool plan_product(const Tensor& left, const Tensor& right, MatmulProblem& problem) {
  const int64_t columns = right.size(-1);
  problem.left = {left.const_data_ptr(), left.size(-2), left.stride(-2),
                  left.stride(-1),       columns,       {}};
  problem.right = {right.const_data_ptr(), columns, right.stride(-1), right.stride(-2), 1, {}};
  BatchDim room[kMaxProductBatchDims + 1];
  DimMerger<BatchDim> merger(room);
  // The rows take in the batch dims that continue them, and that share the right matrix.
  merger.add_outer({problem.left.lines, problem.left.line_stride, 0});
  for (int64_t dim = left.dim() - 3; dim >= 0; --dim) {
    if (!merger.add_outer({left.size(dim), left.stride(dim), right.stride(dim)})) return false;
  }
  std::span<BatchDim> dims = merger.dims();
  if (!dims.empty() && dims[0].output_stride == 0) {
    problem.left.lines = dims[0].size;
    problem.left.line_stride = dims[0].input_stride;
    dims = dims.subspan(1);
  }
  if (std::ssize(dims) > kMaxProductBatchDims) return false;
  for (const BatchDim& dim : dims) {
    problem.left.batch.add(dim.size, dim.input_stride, 0);
    problem.right.batch.add(dim.size, dim.output_stride, 0);
  }
  if (columns < problem.left.lines && columns <= kFewLines) std::swap(problem.left, problem.right);
  return true;
}

// Both factors have the same number of dims.
Tensor product_compute(const Tensor& left, const Tensor& right) {
  TORCH_CHECK(left.dim() >= 2 && left.dim() == right.dim() &&
                  left.sym_size(-1) == right.sym_size(-2) &&
                  left.scalar_type() == right.scalar_type() && left.is_floating_point() &&
                  left.device() == right.device(),
              "thops::_matmul(): the factors do not fit; thops::matmul() says why");
  const DType dtype = real_dtype("matmul", left);
  c10::SymDimVector sizes = at::infer_size_symdimvector(batch_of(left), batch_of(right));
  const auto with_whole_batch = [&](const Tensor& factor) {
    if (batch_of(factor) == c10::SymIntArrayRef(sizes).slice(0, factor.dim() - 2)) return factor;
    c10::SymDimVector whole = sizes;
    std::copy_n(factor.sym_sizes().end() - 2, 2, whole.end() - 2);
    return factor.expand_symint(whole);
  };
  sizes.append({left.sym_size(-2), right.sym_size(-1)});
  Tensor result = empty_on_device_of(left, sizes, left.scalar_type());
  if (result.is_meta() || result.numel() == 0) return result;
  if (left.size(-1) == 0) return result.zero_();

  MatmulProblem problem{dtype, {}, {}, left.size(-1), result.mutable_data_ptr()};
  Tensor factors[] = {with_whole_batch(left), with_whole_batch(right)};
  while (!plan_product(factors[0], factors[1], problem))
    for (Tensor& factor : factors) factor = dense(factor);
  run_kernel(left.device(), problem);
  return result;
}

constexpr Operator<product_compute> kProduct("_matmul(Tensor left, Tensor right) -> Tensor");

// `left` times `right`, summed over the batch dims that `wanted` lacks. Those join the inner dim,
// so that no product is stored for each of their matrices.
Tensor product_summed_to(const Tensor& left, const Tensor& right, c10::SymIntArrayRef wanted) {
  const int64_t row_dim = left.dim() - 2;
  std::vector<int64_t> kept;
  std::vector<int64_t> summed;
  for (int64_t dim = 0; dim < row_dim; ++dim) {
    const bool is_summed =
        wanted[dim] == 1 && (left.sym_size(dim) != 1 || right.sym_size(dim) != 1);
    (is_summed ? summed : kept).push_back(dim);
  }
  if (summed.empty()) return kProduct(left, right);
  // In the lines of both, the summed dims come just before the inner one.
  const auto joined_lines = [&](const Tensor& lines) {
    std::vector<int64_t> order = kept;
    order.push_back(row_dim);
    order.insert(order.end(), summed.begin(), summed.end());
    order.push_back(row_dim + 1);
    return lines.permute(order).flatten(std::ssize(kept) + 1);
  };
  Tensor result = kProduct(joined_lines(left), joined_lines(right.mT()).mT());
  for (const int64_t dim : summed) result = result.unsqueeze(dim);
  return result;
}

Tensor product_autograd(const Tensor& left, const Tensor& right) {
  Tensor result = below_autograd([&] { return kProduct(left, right); });
  if (!wants_derivative(left) && !wants_derivative(right)) return result;
  // A linear layer passes its weight transposed, and would have to copy a gradient that was not.
  const bool is_transposed = !right.is_contiguous_or_false() && right.mT().is_contiguous_or_false();
  const auto backward = [left_sizes = left.sym_sizes().vec(), right_sizes = right.sym_sizes().vec(),
                         is_transposed](const Tensor& grad, const Tensors& saved,
                                        const std::vector<bool>& wanted) {
    Tensors gradients(2);
    if (wanted[0]) gradients[0] = product_summed_to(grad, saved[1].mT(), left_sizes);
    if (wanted[1]) {
      gradients[1] = is_transposed ? product_summed_to(grad.mT(), saved[0], right_sizes).mT()
                                   : product_summed_to(saved[0].mT(), grad, right_sizes);
    }
    return gradients;
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors&) {
    return add_if_defined(
        tangents[0].defined() ? kProduct(tangents[0], right._fw_primal(0)) : Tensor(),
        tangents[1].defined() ? kProduct(left._fw_primal(0), tangents[1]) : Tensor());
  };
  // Each factor is needed only for the other's gradient.
  attach_derivatives(result, {"ThopsMatmulBackward",
                              {left, right},
                              {wants_derivative(right) ? left : Tensor(),
                               wants_derivative(left) ? right : Tensor()},
                              false,
                              backward,
                              tangent,
                              {is_transposed}});
  return result;
}

Tensor product_vmap(const Tensor& left, const Tensor& right) {
  const VmapInput first(left);
  const VmapInput second(right);
  if (!first.is_batched() && !second.is_batched()) return kProduct(left, right);
  const auto physical = [](const VmapInput& input) {
    return input.is_batched() ? input.physical() : input.physical().unsqueeze(0);
  };
  return first.wrap(kProduct(physical(first), physical(second)));
}

Tensor matmul_compute(const Tensor& self, const Tensor& other) {
  check_floats("matmul", "input", self.scalar_type());
  TORCH_CHECK(other.scalar_type() == self.scalar_type(), "thops::matmul(): other has dtype ",
              other.scalar_type(), ", but must have the input's ", self.scalar_type());
  check_beside("matmul", "other", other, self);
  const auto check_shapes = [&](bool fit, const char* rule) {
    TORCH_CHECK(fit, "thops::matmul(): input has shape ", self.sym_sizes(), " and other ",
                other.sym_sizes(), ", but ", rule);
  };
  check_shapes(self.dim() > 0 && other.dim() > 0, "both must have a dim or more");
  Tensor left = self.dim() == 1 ? self.unsqueeze(0) : self;
  Tensor right = other.dim() == 1 ? other.unsqueeze(1) : other;
  check_shapes(left.sym_size(-1) == right.sym_size(-2), "their inner sizes must be equal");
  while (left.dim() < right.dim()) left = left.unsqueeze(0);
  while (right.dim() < left.dim()) right = right.unsqueeze(0);
  for (int64_t dim = 0; dim < left.dim() - 2; ++dim) {
    const c10::SymInt first = left.sym_size(dim);
    const c10::SymInt second = right.sym_size(dim);
    check_shapes(first == 1 || second == 1 || first == second, "their batch dims must broadcast");
  }
  Tensor result = kProduct(left, right);
  if (self.dim() == 1) result = result.squeeze(-2);
  return other.dim() == 1 ? result.squeeze(-1) : result;
}

constexpr Operator<matmul_compute> kMatmul("matmul(Tensor self, Tensor other) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kProduct.define_kernel(library, product_autograd, product_vmap);
  kMatmul.define_composite(library);
}

}  // namespace ops

Tensor matmul(const Tensor& self, const Tensor& other) {
  return ops::kMatmul(self, other);
}

}  // namespace thops
