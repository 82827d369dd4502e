#include "ops/support/reduction.h"

#include <algorithm>
#include <bit>

#include "ops/support/checks.h"
#include "ops/support/device.h"

namespace thops::ops {

DimSet reduced_dims(const char* op, at::OptionalIntArrayRef dim, int64_t rank) {
  TORCH_CHECK(rank <= 64, "thops::", op, "(): input has ", rank,
              " dims, but at most 64 are supported");
  if (!dim.has_value() || dim->empty()) return rank == 0 ? 0 : ~DimSet{0} >> (64 - rank);
  DimSet dims = 0;
  for (const int64_t given : *dim) {
    const int64_t wrapped = wrap_dim(op, given, rank);
    TORCH_CHECK(!contains(dims, wrapped), "thops::", op, "(): dim ", wrapped,
                " appears multiple times in the list of dims");
    dims |= DimSet{1} << wrapped;
  }
  return rank == 0 ? 0 : dims;
}

at::DimVector dim_list(DimSet dims) {
  at::DimVector list;
  for (; dims != 0; dims &= dims - 1) list.push_back(std::countr_zero(dims));
  return list;
}

c10::SymInt slice_length(const at::Tensor& input, DimSet dims) {
  const c10::SymIntArrayRef sizes = input.sym_sizes();
  c10::SymInt length = 1;
  for (; dims != 0; dims &= dims - 1) length *= sizes[std::countr_zero(dims)];
  return length;
}

MergedDims::MergedDims(const char* op, const at::Tensor& input, at::IntArrayRef dim, bool keepdim)
    : dims_(dim_list(reduced_dims(op, dim, input.dim()))), rank_(input.dim()), keepdim_(keepdim) {
  at::DimVector order;
  for (int64_t each = 0; each < rank_; ++each) {
    if (std::ranges::count(dims_, each) == 0) order.push_back(each);
  }
  const int64_t kept = std::ssize(order);
  order.append(dims_);
  input_ = input.permute(order).flatten(kept);
}

at::Tensor MergedDims::restore(at::Tensor result) const {
  for (auto dim = dims_.rbegin(); keepdim_ && dim != dims_.rend(); ++dim)
    result = result.unsqueeze(*dim - rank_);
  return result;
}

Reduction::Reduction(const char* op, const at::Tensor& input, at::OptionalIntArrayRef dim,
                     bool keepdim)
    : op_(op),
      input_(input),
      dtype_(real_dtype(op, input)),
      dims_(reduced_dims(op, dim, input.dim())),
      length_(slice_length(input, dims_)) {
  const c10::SymIntArrayRef sizes = input.sym_sizes();
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (!contains(dims_, d)) {
      result_sizes_.push_back(sizes[d]);
    } else if (keepdim) {
      result_sizes_.emplace_back(1);
    }
  }
}

void Reduction::check_not_empty() const {
  if (TORCH_GUARD_OR_TRUE(length_.sym_ne(0))) return;
  for (const int64_t dim : dim_list(dims_)) {
    TORCH_CHECK_INDEX(input_.sym_size(dim) != 0, "thops::", op_, "(): Expected reduction dim ", dim,
                      " to have non-zero size");
  }
}

void Reduction::check_length_limit() const {
  // A symbolic length is checked when the graph runs: a guard here would bound exported shapes.
  const int64_t length = length_.maybe_as_int().value_or(1);
  TORCH_CHECK(length <= kMaxOrderedSliceLength, "thops::", op_, "(): a slice has ", length,
              " elements, but at most ", kMaxOrderedSliceLength, " are supported");
}

at::Tensor Reduction::empty_result(at::ScalarType dtype) const {
  return empty_on_device_of(input_, result_sizes_, dtype);
}

bool Reduction::has_work() const {
  return (input_.is_cpu() || input_.is_cuda()) &&
         std::none_of(result_sizes_.begin(), result_sizes_.end(),
                      [](const auto& size) { return size == 0; });
}

SliceInput Reduction::slices(int64_t outputs_per_slice, SlicePlan* positions) {
  const auto rank = static_cast<size_t>(input_.dim());
  const auto planned = plan_slices({{input_.sizes().data(), rank}, {input_.strides().data(), rank}},
                                   dims_, outputs_per_slice);
  if (!planned) {
    copy_to_simple_layout();
    return slices(outputs_per_slice, positions);
  }
  if (positions != nullptr && planned->slices.length > 0) *positions = planned->positions;
  return {planned->slices, input_.const_data_ptr(), dtype_};
}

void Reduction::copy_to_simple_layout() {
  const int reduced = std::popcount(dims_);
  if (reduced > 1) {
    const DimSet front = ~DimSet{0} >> (64 - reduced);
    input_ = input_.movedim(dim_list(dims_), dim_list(front));
    dims_ = front;
  }
  input_ = input_.numel() == 0
               ? empty_on_device_of(input_, input_.sym_sizes(), input_.scalar_type())
               : input_.contiguous();
}

}  // namespace thops::ops
