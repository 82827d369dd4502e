#include "core/filters/stencil.h"

#include "core/strides/merge_dims.h"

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

  // Batch dims take the axes that the window leaves free, and the rest count the images.
  BatchDim room[kAxes + Stencil::kMaxBatchDims];
  DimMerger<BatchDim> batch(std::span(room, axis + 1 + Stencil::kMaxBatchDims));
  for (; dim >= 0; outputs *= layout.sizes[dim--]) {
    if (!batch.add_outer({layout.sizes[dim], layout.strides[dim], outputs})) return std::nullopt;
  }
  for (const auto& [size, stride, output_stride] : batch.dims()) {
    if (axis >= kZ) {
      stencil.axes[axis--] = {size, stride, output_stride};
    } else {
      stencil.images.add(size, stride, output_stride);
      stencil.image_stride_bits |= stride;
    }
  }
  return stencil;
}

}  // namespace thops
