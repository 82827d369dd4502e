#include "ops/filters/call.h"

#include <algorithm>
#include <vector>

#include "ops/filters/linear.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "thops/layout.h"

namespace thops::ops {
namespace {

// A dim of one element, or one that is expanded, says nothing of the order, and stays in its place.
void sort_by_strides(at::DimVector& order, const at::Tensor& input) {
  at::DimVector telling;
  for (const int64_t dim : order) {
    if (input.sym_size(dim) > 1 && input.sym_stride(dim) != 0) telling.push_back(dim);
  }
  at::DimVector sorted = telling;
  std::ranges::sort(sorted, [&](int64_t a, int64_t b) {
    return input.sym_stride(a) == input.sym_stride(b) ? a < b
                                                      : input.sym_stride(a) > input.sym_stride(b);
  });
  for (size_t i = 0; i < telling.size(); ++i) order[telling[i]] = sorted[i];
}

at::DimVector order_in_memory(const char* op, const at::Tensor& input, at::MemoryFormat format) {
  at::DimVector order = all_dims(input.dim());
  if (format == at::MemoryFormat::Preserve) sort_by_strides(order, input);
  if (format == at::MemoryFormat::Preserve || format == at::MemoryFormat::Contiguous) return order;
  const bool is_flat = format == at::MemoryFormat::ChannelsLast;
  TORCH_CHECK(
      input.dim() == (is_flat ? 4 : 5), "thops::", op, "(): input has ", input.dim(),
      " dims, but must have ",
      is_flat ? "4 for memory_format channels_last" : "5 for memory_format channels_last_3d");
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

at::DimVector inverse_of(at::IntArrayRef order) {
  at::DimVector inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

Sizes checked_origin(const char* op, at::IntArrayRef given, at::IntArrayRef window) {
  Sizes origin =
      given.size() > 1 ? given.vec() : Sizes(window.size(), given.empty() ? 0 : given[0]);
  check_origin(op, origin, window);
  return origin;
}

// The other dims in their order, and then the filtered ones.
at::DimVector frame_order(const FilterCall& call, size_t filtered) {
  at::DimVector order = all_dims(call.input.dim());
  const at::IntArrayRef dims = call.options.dims;
  TORCH_CHECK(dims.empty() || dims.size() == filtered, "thops::", call.op, "(): dims is ", dims,
              ", but must have one entry for each of the window's ", filtered, " dims");
  for (size_t i = 0; i < dims.size(); ++i) {
    auto* const unmoved = order.end() - i;
    auto* const found = std::find(order.begin(), unmoved,
                                  wrap_dim(call.op, dims[i], call.input.dim(), "an entry of dims"));
    TORCH_CHECK(found != unmoved, "thops::", call.op, "(): dims is ", dims,
                ", but must not repeat a dim");
    std::rotate(found, found + 1, order.end());
  }
  return order;
}

}  // namespace

Sizes FilterCall::window(at::OptionalIntArrayRef size) const {
  if (!options.footprint) {
    TORCH_CHECK_TYPE(size.has_value(), "thops::", op,
                     "(): got no size, but needs a size or a footprint");
    return checked_window(op, input, *size);
  }
  real_dtype(op, options.footprint->scalar_type(), "footprint has dtype");
  Sizes shape = checked_window(op, input, options.footprint->sym_sizes());
  TORCH_CHECK(!size || *size == at::IntArrayRef(shape), "thops::", op, "(): size is ", *size,
              ", but must be left out or be the shape of the footprint, ", at::IntArrayRef(shape));
  return shape;
}

void FilterCall::refuse(bool is_given, const char* keyword) const {
  TORCH_CHECK_VALUE(!is_given, "thops::", op, "(): got ", keyword, ", but this filter takes none");
}

void FilterCall::refuse_gaps() const {
  TORCH_CHECK_VALUE(!ignores_border() && !options.ignore_nan, "thops::", op, "(): got ",
                    ignores_border() ? "border='ignore'" : "ignore_nan",
                    ", but this filter needs every element of its windows");
}

Frame::Frame(const FilterCall& call, Sizes given_window, bool may_add_dim, int other_dims)
    : input(call.input), window(std::move(given_window)), call_(call) {
  check_window(call.op, input, window, other_dims);
  origin = checked_origin(call.op, call.options.origin, window);
  if (call.options.dtype) real_dtype(call.op, *call.options.dtype, "dtype is");
  order_ = frame_order(call, window.size());
  memory_order_ = order_in_memory(call.op, input, call.options.memory_format);
  if (std::ranges::is_sorted(order_)) return;
  const int64_t last = order_.back();
  const bool are_neighbours =
      window.size() == 1 || (window.size() == 2 && order_.end()[-2] == last - 1);
  has_added_dim_ = may_add_dim && are_neighbours;
  input = has_added_dim_ ? input.flatten(last + 1) : input.permute(order_);
  if (has_added_dim_) window.push_back(1), origin.push_back(0);
}

at::Tensor Frame::finish(const at::Tensor& given) const {
  at::Tensor result = converted(given, call_.options.dtype.value_or(given.scalar_type()));
  if (has_added_dim_) {
    result = result.view_symint(call_.input.sym_sizes());
  } else if (!std::ranges::is_sorted(order_)) {
    result = result.permute(inverse_of(order_));
  }
  const bool is_in_order =
      has_added_dim_ ? std::ranges::is_sorted(memory_order_) : order_ == memory_order_;
  if (is_in_order) return result;
  result = thops::permute(result, memory_order_);
  return std::ranges::is_sorted(memory_order_) ? result : result.permute(inverse_of(memory_order_));
}

at::Tensor converted(const at::Tensor& numbers, at::ScalarType dtype) {
  const at::ScalarType from = numbers.scalar_type();
  if (from == dtype) return numbers;
  const auto is_signed = [](at::ScalarType type) { return !is_unsigned(*kernel_dtype(type)); };
  const bool widens =
      at::elementSize(dtype) > at::elementSize(from) && is_signed(dtype) >= is_signed(from);
  if (!at::isIntegralType(dtype, false) || from == at::kBool ||
      (!numbers.is_floating_point() && widens))
    return cast(numbers, dtype);
  const LinearFilter identity{.numbers = {1}, .window = {1}, .border = "replicate"};
  return identity(numbers.detach(), dtype);
}

}  // namespace thops::ops
