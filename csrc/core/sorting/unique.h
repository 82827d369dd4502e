#pragma once

#include "core/base/arithmetic.h"
#include "core/sorting/problem.h"

namespace thops {

// The distinct values of a contiguous array, in ascending order. Only the first `capacity` of them
// are written.
struct UniqueProblem {
  const void* data;
  DType dtype;
  int64_t length;
  int64_t capacity;
  bool pads;  // whether the rest of the capacity repeats the last value, with a count of 0
  void* values;
  int64_t* firsts;
  int64_t* counts;
  int64_t* inverse;                   // each element's rank among them, or null
  int64_t* found;                     // how many there are
  const uint32_t* only_if = nullptr;  // as in SortProblem
  bool may_wait = false;              // for a GPU, as the caller is going to

  SortProblem sort_into(void* sorted, int64_t* order) const {
    return {
        {.plan = {.length = length}, .data = data, .dtype = dtype}, false, sorted, order, only_if};
  }

  template <class Key>
  THOPS_INLINE void put(int64_t rank, Key bits, int64_t first, int64_t count) const {
    if (rank >= capacity) return;
    static_cast<Key*>(values)[rank] = bits;
    firsts[rank] = first;
    counts[rank] = count;
  }

  template <class Key>
  THOPS_INLINE void pad(int64_t rank, int64_t distinct) const {
    put(rank, static_cast<Key*>(values)[distinct - 1], firsts[distinct - 1], 0);
  }
};

inline constexpr int kMostPackedColumns = 64;

// Turns each row into unsigned words, whose order is that of the rows. The CPU gives one word for a
// row, and so does a GPU that `packs`, unless it finds that the rows are too wide. Otherwise a GPU
// joins the keys of neighbouring elements, and the caller ranks those words and has the ranks
// joined in turn, until one is left.
struct JoinProblem {
  const void* data;
  DType dtype;
  int key_bytes;  // the width of the dtype, or 4 for ranks, which are UInt64
  int64_t rows;
  int64_t columns;
  uint64_t* words;
  bool packs = false;
  uint32_t* is_too_wide = nullptr;  // written by packing; joining needs it to be null or set

  THOPS_INLINE int64_t words_per_row() const { return ceil_div(columns * key_bytes, 8); }

  template <class Key>
  THOPS_INLINE void join(const KeyCodec<Key>& codec, int64_t index) const {
    const int64_t row = quotient(index, words_per_row());
    const int per_word = 8 / key_bytes;
    const int64_t first = (index - row * words_per_row()) * per_word;
    const Key* elements = static_cast<const Key*>(data) + row * columns + first;
    uint64_t word = 0;
    for (int i = 0; i < lesser<int64_t>(columns - first, per_word); ++i) {
      const uint64_t ordinal = key_ordinal(codec.encode(elements[i]));
      word |= ordinal << 8 * key_bytes * (per_word - 1 - i);
    }
    words[index] = word;
  }
};

}  // namespace thops
