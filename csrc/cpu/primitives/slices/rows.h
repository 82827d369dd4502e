#pragma once

#include "core/base/arithmetic.h"
#include "core/strides/slice_input.h"
#include "cpu/primitives/lane_masks.h"
#include "cpu/primitives/slices/row_tile.h"

// For kernels that take one slice at a time, as a row: its elements at unit stride.
namespace thops::cpu::THOPS_ISA {

template <class Key>
struct Row {
  const Key* bits = nullptr;
  int64_t length = 0;
  SliceOffsets at{};

  explicit operator bool() const { return bits != nullptr; }
};

// Yields slices [begin, end) as rows. Strided ones are copied out a tile at a time.
template <class Key>
class RowReader {
 public:
  RowReader(const KeyedSlices<Key>& input, int64_t begin, int64_t end)
      : memory_(input), cursor_(input.plan, begin), unread_(end - begin), tile_(memory_) {}

  // False after the last.
  THOPS_INLINE Row<Key> next() {
    const int64_t length = memory_.plan.length;
    if (tile_used_ == tile_size_) {
      if (unread_ == 0) return {};
      if (memory_.plan.stride == 1) {
        --unread_;
        const SliceOffsets at = cursor_.next();
        return {memory_.data + at.input, length, at};
      }
      copy_tile();
    }
    const int slice = tile_used_++;
    return {tile_.row(slice), length, tile_.at(slice)};
  }

 private:
  void copy_tile();

  SliceMemory<Key> memory_;
  SliceCursor cursor_;
  int64_t unread_;
  int tile_size_ = 0;
  int tile_used_ = 0;
  RowTile<Key> tile_;
};

// Rows this long are worth splitting between threads.
inline constexpr int64_t kMinSplitRowLength = 1 << 15;

// Whether a whole row stays in cache, with those that share its lines, and one thread should take
// it.
template <class Key>
bool rows_fit_in_cache(const SlicePlan& plan) {
  const int64_t tile = plan.length * slices_per_tile(plan, sizeof(Key), plan.length);
  return plan.length < 2 * kMinSplitRowLength && tile * int64_t{sizeof(Key)} <= 2 * kTileBytes;
}

// Calls body(reader) on each thread, with that thread's share of the slices. Where long slices
// cannot keep the threads evenly busy there is one call, and the body's own parallel loops get
// them.
template <class Key, class Body>
void parallel_rows(const KeyedSlices<Key>& input, int64_t elements_per_thread, const Body& body) {
  const SlicePlan& plan = input.plan;
  int64_t grain = grain_for(plan.length, elements_per_thread);
  if (plan.length >= 2 * kMinSplitRowLength) {
    const int64_t threads = available_threads();
    const int64_t helpers = lesser(threads, plan.length / kMinSplitRowLength);
    // In rows' worth of time, with a third added for the forks and merges of splitting.
    if (4 * plan.slices < 3 * helpers * ceil_div(plan.slices, threads)) grain = plan.slices;
  }
  parallel_for(plan.slices, grain, [&](int64_t begin, int64_t end) {
    RowReader<Key> reader(input, begin, end);
    body(reader);
  });
}

// Equal parts of a row, one for each thread that is free to help.
struct RowParts {
  int64_t row_length;
  int64_t count;

  explicit RowParts(int64_t length)
      : row_length(length),
        count(length < 2 * kMinSplitRowLength
                  ? 1
                  : lesser<int64_t>(available_threads(), length / kMinSplitRowLength)) {}

  // Calls body(part, begin, end) for every part, in parallel.
  template <class Body>
  void for_each(const Body& body) const {
    parallel_parts(row_length, count, body);
  }
};

// Elements handled per call of a batch visitor: few enough to stay in L1 beside its tables.
inline constexpr int kKeyBatch = 512;

// Calls visit(keys, count) on consecutive batches of bits[begin, end), encoded.
template <class Key, class Visit>
THOPS_INLINE void for_each_key_batch(KeyCodec<Key> codec, const Key* bits, int64_t begin,
                                     int64_t end, Visit visit) {
  alignas(64) Key keys[kKeyBatch];
  for (int64_t start = begin; start < end; start += kKeyBatch) {
    const int count = static_cast<int>(lesser<int64_t>(kKeyBatch, end - start));
    int i = 0;
    for (; i + kLanes<Key> <= count; i += kLanes<Key>) {
      prefetch_ahead(bits + start + i);
      store(keys + i, codec.encode(load(bits + start + i)));
    }
    if (i < count) store(keys + i, codec.encode(load_first(bits + start + i, count - i)));
    visit(static_cast<const Key*>(keys), count);
  }
}

// The first position of `key` among `count` elements, or `count`.
template <class Key>
int64_t search(KeyCodec<Key> codec, const Key* bits, int64_t count, Key key);

// The first position of `key` in a row that holds it. Free threads help.
template <class Key>
int64_t first_index_of(KeyCodec<Key> codec, const Row<Key>& row, Key key);

}  // namespace thops::cpu::THOPS_ISA
