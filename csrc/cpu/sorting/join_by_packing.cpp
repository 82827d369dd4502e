// Coordinates and labels mostly have small ranges. A column then gets only the bits that its range
// needs, and a whole row fits a word.
#include <algorithm>
#include <array>
#include <vector>

#include "cpu/primitives/slices/rows.h"
#include "cpu/sorting/key_range.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Rows are encoded this many elements at a time, so that no loop is as short as they are.
constexpr int kBatch = 8 * kMostPackedColumns;

template <class Key>
class Packer {
 public:
  explicit Packer(const JoinProblem& problem)
      : problem_(problem), codec_(problem.dtype), columns_(static_cast<int>(problem.columns)) {}

  bool pack() const {
    // Most rows that do not fit show it at once.
    if (bits_needed(find_ranges(0, lesser<int64_t>(problem_.rows, 64))) > 64) return false;
    const RowParts parts(problem_.rows);
    std::vector<Ranges> found(parts.count);
    parts.for_each(
        [&](int64_t part, int64_t begin, int64_t end) { found[part] = find_ranges(begin, end); });
    Ranges all;
    for (const Ranges& ranges : found) {
      for (int column = 0; column < columns_; ++column) all[column].take(ranges[column]);
    }
    if (bits_needed(all) > 64) return false;
    parts.for_each([&](int64_t, int64_t begin, int64_t end) { write_words(all, begin, end); });
    return true;
  }

 private:
  using Range = KeyRange<Key>;
  using Ranges = std::array<Range, kMostPackedColumns>;

  int bits_needed(const Ranges& ranges) const {
    int bits = 0;
    for (int column = 0; column < columns_; ++column) bits += ranges[column].bits();
    return bits;
  }

  // Calls visit(first row, rows, their keys).
  template <class Visit>
  THOPS_INLINE void for_each_batch(int64_t begin, int64_t end, Visit visit) const {
    const KeyCodec<Key> codec = codec_;
    const int at_once = kBatch / columns_;
    alignas(kVectorBytes) Key keys[kBatch];
    for (int64_t first = begin; first < end; first += at_once) {
      const auto rows = static_cast<int>(lesser<int64_t>(end - first, at_once));
      const Key* const bits = static_cast<const Key*>(problem_.data) + first * columns_;
      const int count = rows * columns_;
#pragma omp simd
      for (int i = 0; i < count; ++i) keys[i] = codec.encode(bits[i]);
      visit(first, rows, keys);
    }
  }

  Ranges find_ranges(int64_t begin, int64_t end) const {
    const int columns = columns_;
    const auto used = static_cast<int>(lesser<int64_t>(end - begin, kBatch / columns) * columns);
    Key lows[kBatch];
    Key highs[kBatch];
    std::fill_n(lows, used, kMaxKey<Key>);
    std::fill_n(highs, used, kMinKey<Key>);
    for_each_batch(begin, end, [&](int64_t, int rows, const Key* keys) THOPS_INLINE_LAMBDA {
      for (int i = 0; i < rows * columns; ++i)
        lows[i] = lesser(lows[i], keys[i]), highs[i] = greater(highs[i], keys[i]);
    });
    Ranges ranges;
    for (int first = 0; first < used; first += columns) {
      for (int i = 0; i < columns; ++i) ranges[i].take({lows[first + i], highs[first + i]});
    }
    return ranges;
  }

  void write_words(const Ranges& ranges, int64_t begin, int64_t end) const {
    const int columns = columns_;
    for_each_batch(begin, end, [&](int64_t first, int rows, const Key* keys) THOPS_INLINE_LAMBDA {
      uint64_t* const words = problem_.words + first;
      std::fill_n(words, rows, 0);
      for (int column = columns - 1, shift = 0; column >= 0 && shift < 64; --column) {
        const Range range = ranges[column];
        for (int row = 0; row < rows; ++row)
          words[row] |= range.offset(keys[row * columns + column]) << shift;
        shift += range.bits();
      }
    });
  }

  const JoinProblem& problem_;
  KeyCodec<Key> codec_;
  int columns_;
};

}  // namespace

bool join_by_packing(const JoinProblem& problem) {
  return with_key_type(problem.dtype, [&]<class Key>(Key) { return Packer<Key>(problem).pack(); });
}

}  // namespace thops::cpu::THOPS_ISA
