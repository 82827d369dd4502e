#include "ops/reduction.h"

#include "core/plan_slices.h"
#include "ops/checks.h"
#include "ops/device.h"

namespace thops::ops {

Reduction::Reduction(const char* op, const at::Tensor& input, int64_t dim, bool keepdim)
    : op_(op),
      input_(input),
      dtype_(real_dtype(op, input)),
      dim_(wrap_dim(op, dim, input.dim())),
      length_(1) {
  const c10::SymIntArrayRef sizes = input.sym_sizes();
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (d != dim_) {
      result_sizes_.push_back(sizes[d]);
    } else {
      length_ = sizes[d];
      if (keepdim) result_sizes_.emplace_back(1);
    }
  }
}

void Reduction::check_ordered_length() const {
  TORCH_CHECK_INDEX(TORCH_GUARD_OR_TRUE(length_.sym_ne(0)), "thops::", op_,
                    "(): Expected reduction dim ", dim_, " to have non-zero size");
  // A symbolic length is checked when the graph runs: a guard here would bound exported shapes.
  const int64_t length = length_.maybe_as_int().value_or(1);
  TORCH_CHECK(length <= kMaxOrderedSliceLength, "thops::", op_, "(): dim ", dim_, " has ", length,
              " elements, but at most ", kMaxOrderedSliceLength, " are supported");
}

at::Tensor Reduction::empty_result(at::ScalarType dtype) const {
  return empty_on_device_of(input_, result_sizes_, dtype);
}

bool Reduction::has_work() const {
  return (input_.is_cpu() || input_.is_cuda()) && input_.numel() != 0;
}

SliceInput Reduction::slices() {
  const auto plan = [&] {
    const auto rank = static_cast<size_t>(input_.dim());
    return plan_slices({input_.sizes().data(), rank}, {input_.strides().data(), rank}, dim_);
  };
  if (const auto direct = plan()) return {*direct, input_.const_data_ptr(), dtype_};
  input_ = input_.contiguous();
  return {plan().value(), input_.const_data_ptr(), dtype_};
}

}  // namespace thops::ops
