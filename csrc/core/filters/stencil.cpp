#include "core/filters/stencil.h"

namespace thops {

Stencil Stencil::pass(AxisSet along, bool is_first) const {
  Stencil part = *this;
  for (int a = 0; a < kAxes; ++a) {
    Axis& axis = part.axes[a];
    if (!contains(along, a)) axis.window = 1, axis.before = 0;
    if (!is_first) axis.stride = axis.output_stride;
  }
  if (!is_first) {
    const int64_t image_pixels = pixels() / images.count();
    part.images = {};
    part.image_stride_bits = images.count() > 1 ? image_pixels : 0;
    part.images.add(images.count(), image_pixels, image_pixels);
  }
  return part;
}

std::optional<Stencil> plan_stencil(Layout layout, std::span<const int64_t> window, Border border,
                                    bool has_channels) {
  Stencil stencil;
  stencil.border = border;
  int64_t dim = std::ssize(layout.sizes) - 1;
  int64_t outputs = 1;
  int axis = kX;
  for (auto size = window.rbegin(); size != window.rend(); ++size, --dim, --axis) {
    stencil.axes[axis] = {layout.sizes[dim], layout.strides[dim], outputs, static_cast<int>(*size),
                          static_cast<int>(*size / 2)};
    outputs *= layout.sizes[dim];
  }
  if (has_channels) outputs *= layout.sizes[dim--];

  while (dim >= 0) {
    Axis merged{1, 0, outputs};
    for (; dim >= 0; --dim) {
      if (merged.size == 1) merged.stride = layout.strides[dim];
      if (layout.sizes[dim] != 1 && layout.strides[dim] != merged.size * merged.stride) break;
      merged.size *= layout.sizes[dim];
    }
    outputs *= merged.size;
    if (axis >= kZ) {
      stencil.axes[axis--] = merged;
    } else if (stencil.images.rank() < Stencil::kMaxBatchDims) {
      stencil.images.add(merged.size, merged.stride, merged.output_stride);
      if (merged.size > 1) stencil.image_stride_bits |= merged.stride;
    } else {
      return std::nullopt;
    }
  }
  return stencil;
}

}  // namespace thops
