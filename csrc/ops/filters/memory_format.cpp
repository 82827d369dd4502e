#include "ops/filters/memory_format.h"

#include <algorithm>
#include <numeric>
#include <vector>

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

}  // namespace

at::DimVector order_in_memory(const char* op, const at::Tensor& input, at::MemoryFormat format) {
  at::DimVector order(input.dim());
  std::iota(order.begin(), order.end(), 0);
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

at::Tensor with_order_in_memory(const at::Tensor& tensor, at::IntArrayRef order) {
  if (std::ranges::is_sorted(order)) return tensor;
  std::vector<int64_t> inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return thops::permute(tensor, order).permute(inverse);
}

std::string with_memory_format(std::string_view schema) {
  std::string text(schema);
  text.insert(text.rfind(") -> "), ", MemoryFormat memory_format");
  const size_t name_end = text.find('(');
  return text.insert(name_end, text.find('.') < name_end ? "_memory_format" : ".memory_format");
}

}  // namespace thops::ops
