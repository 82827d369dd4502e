#pragma once

#include <cstdint>

#include "core/base/portability.h"

namespace thops {

// Where a slice starts in the input, in elements, and which output position it fills.
struct SliceOffsets {
  int64_t input;
  int64_t output;
};

struct BatchDim {
  int64_t size;
  int64_t input_stride;
  int64_t output_stride;
};

// Expanded dims come last: they would hide the dim that memory runs along.
constexpr bool is_closer_in_input(const BatchDim& a, const BatchDim& b) {
  return static_cast<uint64_t>(a.input_stride - 1) < static_cast<uint64_t>(b.input_stride - 1);
}

// A tensor seen as `slices` slices of `length` elements. The other dims are merged where their
// strides allow and ordered by input stride, so slices with consecutive numbers are as close in
// memory as the layout permits.
struct SlicePlan {
  static constexpr int kMaxBatchDims = 8;

  int64_t length = 1;
  int64_t stride = 1;
  int64_t slices = 1;
  int64_t output_step = 1;  // between the outputs of one slice, where it has several
  int batch_dims = 1;
  BatchDim batch[kMaxBatchDims] = {{1, 0, 0}};  // innermost first

  // Whether memory runs across the slices rather than along them, as for dim 0 of a matrix.
  THOPS_INLINE bool interleaved() const {
    return slices > 1 && batch[0].input_stride != 0 && batch[0].input_stride < stride;
  }

  // Whether element p of slice s is at s * length + p.
  bool has_dense_input_rows() const {
    return stride == 1 && (slices == 1 || (batch_dims == 1 && batch[0].input_stride == length));
  }

  // The same for outputs, if a slice has one for each element.
  bool has_dense_output_rows() const {
    return (output_step == 1 || length == 1) &&
           (slices == 1 || (batch_dims == 1 && batch[0].output_stride == length));
  }

  THOPS_INLINE SliceOffsets locate(int64_t slice) const {
    SliceOffsets at{0, 0};
    int dim = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (; dim + 1 < batch_dims; ++dim) {
      // 32-bit division is several times faster, on both devices.
      const int64_t outer = slices <= UINT32_MAX ? static_cast<uint32_t>(slice) /
                                                       static_cast<uint32_t>(batch[dim].size)
                                                 : slice / batch[dim].size;
      const int64_t position = slice - outer * batch[dim].size;
      at.input += position * batch[dim].input_stride;
      at.output += position * batch[dim].output_stride;
      slice = outer;
    }
    at.input += slice * batch[dim].input_stride;
    at.output += slice * batch[dim].output_stride;
    return at;
  }
};

}  // namespace thops
