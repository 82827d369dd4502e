#pragma once

#include "core/strides/slice_input.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/block.h"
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
    if constexpr (sizeof(Key) == 1) return __byte_perm(filler, words[i / 4], 0x4210 + (i % 4 << 12));
    if constexpr (sizeof(Key) == 2) return __byte_perm(filler, words[i / 2], i % 2 ? 0x7610 : 0x5410);
    return words[i / kPerWord];
  }

  __device__ __forceinline__ Key operator[](int i) const {
    return static_cast<Key>(words[i / kPerWord] >> (i % kPerWord * 8 * sizeof(Key)));
  }

  // Keeps the compiler from holding what it derived from the words in registers for a later use.
  __device__ __forceinline__ void forget_derived() {
#pragma unroll
    for (Word& word : words) make_opaque(word);
  }

  __device__ __forceinline__ void add(int i, Key bits) {
    words[i / kPerWord] |= Word{static_cast<std::make_unsigned_t<Key>>(bits)}
                           << (i % kPerWord * 8 * sizeof(Key));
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
  bool is_idle;  // it has no column, and loads nothing
  int origin;    // the position of its first element, which may lie before the slice

  __device__ PanelReader(const KeyedSlices<Key>& input, const PanelShape& shape, const Panel& panel)
      : input_(input), shape_(shape) {
    uint32_t row = threadIdx.x;
    column = shape.columns.split(row);
    is_idle = column >= panel.columns || (!by_packs() && row >= shape.rows_per_load);
    offset_ = input.plan.locate(panel.first_slice + lesser(column, panel.columns - 1)).input;
    origin = row;
    if (by_packs()) {
      const int lead = reinterpret_cast<uintptr_t>(input.data + offset_) % 16 / sizeof(Key);
      origin = row / kWarpSize * kWarpSize * kLength + row % kWarpSize * kPerPack<Key> - lead;
    }
  }

  // Of element i of a batch, for the thread that has that origin.
  __device__ __forceinline__ uint32_t position(int thread_origin, uint32_t tile, uint32_t i) const {
    return tile * shape_.tile_length + thread_origin + offset_of(i);
  }

  // No element of this tile or a later one comes before this position.
  __device__ int64_t earliest(uint32_t tile) const {
    return int64_t{tile} * shape_.tile_length + origin;
  }

  __device__ __forceinline__ Batch<Key> load(uint32_t tile) {
    Batch<Key> batch;
    if (tile - first_whole_ >= whole_tiles_ && !find_whole_tiles(tile)) return load_in_parts(tile);
    batch.present = lowest_bits(kLength);
    load_whole(batch, whole_source_ + (tile - first_whole_) * (shape_.tile_length * input_.plan.stride));
    return batch;
  }

 private:
  __device__ bool by_packs() const { return shape_.rows_per_load == 0; }

  __device__ __forceinline__ uint32_t offset_of(uint32_t i) const {
    return by_packs() ? i / kPerPack<Key> * kPackJump + i % kPerPack<Key> : i * shape_.rows_per_load;
  }

  // Notes the tiles from this one on whose batches lie wholly in one segment, if there are any.
  __device__ __forceinline__ bool find_whole_tiles(uint32_t tile) {
    const int64_t first = earliest(tile);
    const Segment<Key> segment = input_.segment_at({offset_, 0}, first);
    const int64_t spare = segment.end - first - offset_of(kLength - 1) - 1;
    if (is_idle || first < segment.begin || spare < 0) return false;
    first_whole_ = tile;
    whole_tiles_ = static_cast<uint32_t>(spare) / shape_.tile_length + 1;
    whole_source_ = segment.first + (first - segment.begin) * input_.plan.stride;
    return true;
  }

  __device__ __forceinline__ Batch<Key> load_in_parts(uint32_t tile) const {
    Batch<Key> batch{};
    const int64_t first = earliest(tile);
    const int64_t end = lesser(first + offset_of(kLength - 1) + 1, input_.plan.length);
    for (int64_t next = greater<int64_t>(first, 0); next < end && !is_idle;) {
      const Segment<Key> segment = input_.segment_at({offset_, 0}, next);
      load_part(batch, segment, first);
      next = segment.end;
    }
    return batch;
  }

  __device__ __forceinline__ void load_whole(Batch<Key>& batch, const Key* source) const {
    if (by_packs()) {
#pragma unroll
      for (int i = 0; i < kLength / kPerPack<Key>; ++i) {
        const uint4 pack = __ldg(reinterpret_cast<const uint4*>(source + i * kPackJump));
        memcpy(reinterpret_cast<char*>(batch.words) + i * sizeof pack, &pack, sizeof pack);
      }
      return;
    }
    const int64_t step = input_.plan.stride * shape_.rows_per_load;
    using Unsigned = std::make_unsigned_t<Key>;
    Unsigned elements[kLength];
#pragma unroll
    for (int i = 0; i < kLength; ++i, source += step)
      elements[i] = __ldg(reinterpret_cast<const Unsigned*>(source));
    memcpy(batch.words, elements, sizeof elements);
  }

  __device__ __forceinline__ void load_part(Batch<Key>& batch, const Segment<Key>& segment,
                                            int64_t first) const {
    // Unsigned, so that a position before the segment is past it.
    const auto start = static_cast<uint32_t>(first - segment.begin);
    const auto size = static_cast<uint32_t>(lesser(segment.end, first + INT32_MAX) - segment.begin);
    const uint32_t lowest = first < segment.begin ? 0 : start;
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      const uint32_t within = start + offset_of(i);
      const bool is_present = within - lowest < size - lowest;
      batch.add(i, is_present ? __ldg(segment.first + within * input_.plan.stride) : Key{0});
      batch.present |= uint32_t{is_present} << i;
    }
  }

  const KeyedSlices<Key>& input_;
  const PanelShape& shape_;
  int64_t offset_;
  const Key* whole_source_ = nullptr;
  uint32_t first_whole_ = 0;
  uint32_t whole_tiles_ = 0;
};

}  // namespace thops::cuda
