#pragma once

#include "core/strides/slice_input.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/block.h"
#include "cuda/primitives/slices/alignment.h"
#include "cuda/primitives/slices/panels.h"

namespace thops::cuda {

// A thread's elements of one tile.
template <class Key>
struct Batch {
  static constexpr int kLength = batch_length(sizeof(Key));
  static constexpr int kTopShift = 8 * (sizeof(WideKey<Key>) - sizeof(Key));
  using Word = std::make_unsigned_t<WideKey<Key>>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(Key);

  Word words[kLength / kPerWord];
  uint32_t present;  // a bit for each element that exists

  // An element at the top of a register, above the low bits of `filler`.
  __device__ __forceinline__ Word at_top(int i, uint32_t filler = 0) const {
    if constexpr (sizeof(Key) == 1)
      return __byte_perm(filler, words[i / 4], 0x4210 + (i % 4 << 12));
    if constexpr (sizeof(Key) == 2)
      return __byte_perm(filler, words[i / 2], i % 2 ? 0x7610 : 0x5410);
    return words[i / kPerWord];
  }

  __device__ __forceinline__ Key operator[](int i) const {
    return static_cast<Key>(words[i / kPerWord] >> (i % kPerWord * 8 * sizeof(Key)));
  }

  // Sets an element that was zero.
  __device__ __forceinline__ void add(int i, Word bits) {
    words[i / kPerWord] += bits << i % kPerWord * 8 * sizeof(Key);
  }

  // Keeps the compiler from holding what it derived from the words in registers for a later use.
  __device__ __forceinline__ void forget_derived() {
#pragma unroll
    for (Word& word : words) make_opaque(word);
  }
};

// The slices of a panel.
struct Panel {
  int64_t first_slice;
  int columns;

  __device__ Panel(const SlicePlan& plan, const PanelShape& shape, uint32_t number) {
    const int64_t run = plan.interleaved() ? plan.batch[0].size : 1;
    const int64_t within = int64_t{shape.panels_per_run.split(number)} * shape.columns.value();
    first_slice = number * run + within;
    columns = static_cast<int>(lesser<int64_t>(shape.columns.value(), run - within));
  }
};

// Loads one thread's share of a panel, a tile at a time.
template <class Key>
class PanelReader {
  static constexpr int kLength = Batch<Key>::kLength;
  static constexpr int kPackJump = kWarpSize * kPerPack<Key>;

 public:
  int column;
  int origin;  // the position of its first element, which may lie before the slice

  __device__ PanelReader(const KeyedSlices<Key>& input, const PanelShape& shape, const Panel& panel)
      : input_(input), shape_(shape) {
    uint32_t row = threadIdx.x % kPanelThreads;
    column = shape.columns.split(row);
    offset_ = input.plan.locate(panel.first_slice + lesser(column, panel.columns - 1)).input;
    origin = column < panel.columns && row < shape.rows_per_load.value() ? row : kIdle;
    if (shape.is_in_packs) {
      const int lead = lead_of(input.data + offset_);
      origin = row / kWarpSize * kWarpSize * kLength + row % kWarpSize * kPerPack<Key> - lead;
    }
  }

  // An idle thread has no column, and loads nothing.
  __device__ bool is_idle() const { return origin == kIdle; }

  // Of element i of a batch.
  __device__ __forceinline__ uint32_t position(uint32_t tile, uint32_t i) const {
    return tile * shape_.tile_length + origin + offset_of(i);
  }

  // The same two for another lane of this warp.
  __device__ __forceinline__ int column_of(uint32_t lane) const {
    uint32_t thread = threadIdx.x / kWarpSize * kWarpSize + lane;
    return shape_.columns.split(thread);
  }

  __device__ __forceinline__ uint32_t position_of(uint32_t lane, uint32_t tile, uint32_t i) const {
    const uint32_t own_lane = threadIdx.x % kWarpSize;
    return tile * shape_.tile_length + offset_of(i) +
           (shape_.is_in_packs ? origin + (lane - own_lane) * kPerPack<Key>
                               : shape_.columns.divide(threadIdx.x - own_lane + lane));
  }

  // No element of this tile or a later one comes before this position.
  __device__ int64_t earliest(uint32_t tile) const {
    return int64_t{tile} * shape_.tile_length + origin;
  }

  // Elements that are not present are zero.
  __device__ __forceinline__ Batch<Key> load(uint32_t tile) const {
    const int64_t first = earliest(tile);
    const int64_t end = first + offset_of(kLength - 1) + 1;
    if (shape_.is_in_packs && first >= 0 && end <= input_.plan.length)
      return load_packs(input_.data + offset_ + first);

    Segment<Key> segment = input_.segment_at({offset_, 0}, first);
    if (!shape_.is_in_packs && shape_.bytes_in_pack <= UINT32_MAX && end <= segment.end &&
        !is_idle())
      return load_elements(segment.first + (first - segment.begin) * input_.plan.stride);

    Batch<Key> batch{};
    const int64_t stop = is_idle() ? 0 : lesser(end, input_.plan.length);
#pragma unroll 1
    for (int64_t next = greater<int64_t>(first, 0); next < stop; next = segment.end) {
      segment = input_.segment_at({offset_, 0}, next);
      const uint32_t wanted = before(static_cast<uint32_t>(lesser(segment.end, stop) - first)) &
                              ~before(static_cast<uint32_t>(next - first));
      add_elements(batch, segment.first + (first - segment.begin) * input_.plan.stride, wanted);
    }
    return batch;
  }

 private:
  using Unsigned = std::make_unsigned_t<Key>;
  static constexpr int kIdle = INT32_MAX;

  __device__ __forceinline__ uint32_t offset_of(uint32_t i) const {
    return shape_.is_in_packs ? i / kPerPack<Key> * kPackJump + i % kPerPack<Key>
                              : i * shape_.rows_per_load.value();
  }

  // The elements of a batch whose offsets are below this one.
  __device__ __forceinline__ uint32_t before(uint32_t offset) const {
    return lowest_bits(shape_.is_in_packs ? offset / kPackJump * kPerPack<Key> +
                                                lesser<uint32_t>(offset % kPackJump, kPerPack<Key>)
                                          : shape_.rows_per_load.divide(
                                                offset + shape_.rows_per_load.value() - 1));
  }

  __device__ __forceinline__ static Batch<Key> load_packs(const Key* source) {
    Batch<Key> batch;
    batch.present = lowest_bits(kLength);
#pragma unroll
    for (int i = 0; i < kLength / kPerPack<Key>; ++i) {
      const uint4 pack = __ldg(reinterpret_cast<const uint4*>(source + i * kPackJump));
      memcpy(reinterpret_cast<char*>(batch.words) + i * sizeof pack, &pack, sizeof pack);
    }
    return batch;
  }

  // An address takes one multiply-add, which leaves the integer pipe free.
  __device__ __forceinline__ Batch<Key> load_elements(const Key* first) const {
    const auto step = static_cast<uint32_t>(shape_.bytes_in_pack);
    Batch<Key> batch{{}, lowest_bits(kLength)};
#pragma unroll
    for (uint32_t i = 0; i < kLength; ++i)
      batch.add(i, __ldg(reinterpret_cast<const Unsigned*>(
                       multiply_add_wide(step, i, reinterpret_cast<uint64_t>(first)))));
    return batch;
  }

  // For the edges of a slice or a segment.
  __device__ __forceinline__ void add_elements(Batch<Key>& batch, const Key* first,
                                               uint32_t wanted) const {
    auto address = reinterpret_cast<uint64_t>(first);
    batch.present |= wanted;
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      batch.add(i, (wanted >> i & 1) != 0 ? __ldg(reinterpret_cast<const Unsigned*>(address)) : 0);
      address += (i + 1) % kPerPack<Key> == 0 ? shape_.bytes_after_pack : shape_.bytes_in_pack;
      // Or all the addresses would be made first, in more registers than there are.
      make_opaque(address);
    }
  }

  const KeyedSlices<Key>& input_;
  const PanelShape& shape_;
  int64_t offset_;
};

}  // namespace thops::cuda
