#pragma once

#include "core/scans/rules.h"
#include "cpu/primitives/simd.h"

// Moves elements between a tensor and an array of a rule's cells.
namespace thops::cpu::THOPS_ISA {

// A tensor's elements from `offset` on, `stride` apart. That may be negative.
struct Stretch {
  int64_t offset;
  int64_t stride;
  int count;
};

// Asks for what a later stretch of the same length will touch. The stride is 1 or -1. Unless this
// is inlined, GCC sees no effect in it and drops the calls.
THOPS_INLINE void fetch_ahead(const void* data, DType dtype, Stretch stretch) {
  const int width = width_of(dtype);
  for (int byte = 0; byte < stretch.count * width; byte += kCacheLineBytes)
    prefetch(data, stretch.offset * width + stretch.stride * (kPrefetchBytes + byte));
}

// Returns `room`, or the tensor's own memory if that needs no converting.
template <class Cell>
const Cell* load_cells(const SliceInput& input, Stretch from, Cell* room);

// Where to put the cells for store_cells: in `room`, or straight in the tensor.
template <class Cell>
THOPS_INLINE Cell* place_for_cells(void* output, DType dtype, Stretch to, Cell* room) {
  const bool is_direct = to.stride == 1 && width_of(dtype) == sizeof(Cell);
  return is_direct ? static_cast<Cell*>(output) + to.offset : room;
}

template <class Cell>
void store_cells(void* output, DType dtype, Stretch to, const Cell* cells);

}  // namespace thops::cpu::THOPS_ISA
