#pragma once

#include <cstdint>

#include "core/strides/slice_input.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {

// Returns the input with unit stride along its slices, copying it to scratch memory if need be.
// Kernels that make several passes over long slices pay for the transposition once this way. `flag`
// is that of a Gate.
template <class Key>
KeyedSlices<Key> as_rows(Context& context, const KeyedSlices<Key>& input, const uint32_t* flag);

// The same for the input of a task.
template <class Task>
Task in_rows(Context& context, Task task, const uint32_t* flag = nullptr) {
  task.input = as_rows(context, task.input, flag);
  return task;
}

// Splits every row between `per_row` blocks.
struct RowChunks {
  uint32_t per_row;
  int64_t length;

  // As many chunks as give `target_blocks` blocks in all, none shorter than `min_length`.
  static RowChunks of(const SlicePlan& plan, int64_t target_blocks, int64_t min_length) {
    const int64_t wanted = greater<int64_t>(target_blocks / plan.slices, 1);
    return of_length(plan, round_up(greater(ceil_div(plan.length, wanted), min_length), 256));
  }

  static RowChunks of_length(const SlicePlan& plan, int64_t length) {
    return {static_cast<uint32_t>(ceil_div(plan.length, length)), length};
  }

  int64_t blocks(const SlicePlan& plan) const { return plan.slices * per_row; }
};

// The part of a row that one block reads.
template <class Key>
struct RowChunk {
  uint32_t slice;
  uint32_t number;  // within the row
  uint32_t begin;
  uint32_t size;
  const Key* bits;  // the chunk's first element

  __device__ RowChunk(const KeyedSlices<Key>& rows, RowChunks chunks, uint32_t block)
      : slice(block / chunks.per_row),
        number(block - slice * chunks.per_row),
        begin(static_cast<uint32_t>(number * chunks.length)),
        size(static_cast<uint32_t>(lesser(chunks.length, rows.plan.length - begin))),
        bits(rows.data + rows.plan.locate(slice).input + begin) {}
};

// The block calls visit(element, position) once for each of `count` elements, in no set order.
// Loads are 16 bytes wide whatever the alignment, and a thread's next two are in flight while it
// visits one.
template <class Key, class Visit>
__device__ __forceinline__ void for_each_element(const Key* elements, uint32_t count, Visit visit) {
  const auto misaligned = static_cast<uint32_t>(-reinterpret_cast<uintptr_t>(elements) % 16);
  const uint32_t head = lesser<uint32_t>(count, misaligned / sizeof(Key));
  const uint32_t packs = (count - head) / kPerPack<Key>;
  const uint32_t tail = head + packs * kPerPack<Key>;
  const auto* aligned = reinterpret_cast<const uint4*>(elements + head);

  const auto visit_pack = [&](uint4 pack, uint32_t number) {
#pragma unroll
    for (uint32_t i = 0; i < kPerPack<Key>; ++i)
      visit(element_of<Key>(pack, i), head + number * kPerPack<Key> + i);
  };
  const auto fetch = [&](uint32_t pack) { return pack < packs ? __ldg(aligned + pack) : uint4{}; };
  uint4 current = fetch(threadIdx.x);
  uint4 next = fetch(threadIdx.x + blockDim.x);
  for (uint32_t pack = threadIdx.x; pack < packs; pack += blockDim.x) {
    const uint4 after_next = fetch(pack + 2 * blockDim.x);
    visit_pack(current, pack);
    current = next;
    next = after_next;
  }
  if (threadIdx.x < head + (count - tail)) {
    const uint32_t position = threadIdx.x < head ? threadIdx.x : tail + (threadIdx.x - head);
    visit(__ldg(elements + position), position);
  }
}

}  // namespace thops::cuda
