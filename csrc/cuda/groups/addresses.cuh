#pragma once

#include "core/groups/problem.h"
#include "cuda/primitives/bits.cuh"

namespace thops::cuda {

// The addresses of a column's elements, in two multiply-adds each.
class ColumnAddresses {
 public:
  __device__ ColumnAddresses(const GroupedRows& rows, int width, int64_t offset)
      : first_(reinterpret_cast<uint64_t>(rows.data) + offset * width),
        step_(rows.row_stride * width) {
    make_opaque(step_);
  }

  __device__ __forceinline__ uint64_t operator[](uint32_t row) const {
    return first_ + row * step_;
  }

 private:
  uint64_t first_;
  uint64_t step_;
};

template <class T>
__device__ __forceinline__ T load_global(uint64_t address) {
  return __ldg(reinterpret_cast<const T*>(address));
}

// The rows at Count places, which must exist.
template <int Count, class PlaceAt>
__device__ __forceinline__ void read_order(const GroupedRows& rows, PlaceAt place_at,
                                           uint32_t (&found)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) found[i] = place_at(i);
  if (rows.order == nullptr) return;
#pragma unroll
  for (uint32_t& row : found)
    row = lesser(__ldg(rows.order + row), static_cast<uint32_t>(rows.length - 1));
}

}  // namespace thops::cuda
