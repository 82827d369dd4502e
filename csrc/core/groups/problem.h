#pragma once

#include "core/base/arithmetic.h"
#include "core/primitives/fold/order.h"
#include "core/primitives/select.h"

namespace thops {

// Rows and groups are counted in 32 bits.
inline constexpr int64_t kMostGroupedRows = UINT32_MAX;

// Sorts positions by their groups, and keeps the order of those in one.
struct GroupingProblem {
  const void* index;
  bool has_wide_index;  // int64, or else int32
  int64_t length;
  int64_t count;
  // If not null, these elements of up to 4 bytes are sorted in place of the positions.
  const void* elements;
  int width;
  void* sorted;
  int64_t* offsets;  // of each group among the sorted, and their end
  // The CPU gives the position of an index that is out of range, if there is one, and then sorts
  // nothing. A GPU fails an assertion.
  int64_t* stray;

  THOPS_INLINE int64_t group_at(int64_t position) const {
    return has_wide_index ? static_cast<const int64_t*>(index)[position]
                          : static_cast<const int32_t*>(index)[position];
  }

  THOPS_INLINE uint32_t payload_at(int64_t position) const {
    if (elements == nullptr) return static_cast<uint32_t>(position);
    if (width == 4) return static_cast<const uint32_t*>(elements)[position];
    if (width == 2) return static_cast<const uint16_t*>(elements)[position];
    return static_cast<const uint8_t*>(elements)[position];
  }

  THOPS_INLINE void put(int64_t place, uint32_t payload) const {
    if (width == 4) static_cast<uint32_t*>(sorted)[place] = payload;
    if (width == 2) static_cast<uint16_t*>(sorted)[place] = static_cast<uint16_t>(payload);
    if (width == 1) static_cast<uint8_t*>(sorted)[place] = static_cast<uint8_t>(payload);
  }
};

// Neighbouring *places* among the rows, once those are sorted by group.
struct Extent {
  uint32_t begin;
  uint32_t size;

  // The same, cut into parts of `length`.
  THOPS_INLINE Extent part(uint32_t number, uint32_t length) const {
    return {begin + number * length, lesser(size - number * length, length)};
  }

  THOPS_INLINE uint32_t parts(uint32_t length) const {
    return size / length + (size % length != 0);
  }
};

// An array of outers × rows × inners, in which the inners are neighbours. Results are a dense array
// of outers × groups × inners. No offsets and no order can make a kernel leave those arrays.
struct GroupedRows {
  const void* data;
  DType dtype;
  int64_t outers;
  int64_t length;
  int64_t inners;
  int64_t outer_stride;
  int64_t row_stride;
  int64_t count;
  const uint32_t* order;  // the row at each place, or null if that is the same
  const int64_t* offsets;

  THOPS_INLINE Extent extent_of(int64_t group) const {
    const uint64_t end = lesser<uint64_t>(offsets[group + 1], length);
    const uint64_t begin = lesser<uint64_t>(offsets[group], end);
    return {static_cast<uint32_t>(begin), static_cast<uint32_t>(end - begin)};
  }

  THOPS_INLINE bool has_valid_offsets(int64_t group) const {
    return offsets[group] <= offsets[group + 1] && (group > 0 || offsets[0] == 0) &&
           (group + 1 < count || offsets[count] == length);
  }

  THOPS_INLINE uint32_t row_at(uint32_t place) const {
    return order == nullptr ? place : lesser(order[place], static_cast<uint32_t>(length - 1));
  }

  THOPS_INLINE SliceOffsets locate(int64_t outer, int64_t group, int64_t inner) const {
    return {outer * outer_stride + inner, (outer * count + group) * inners + inner};
  }
};

// Spread is the first pass of a float64 variance.
enum class GroupFold : uint8_t {
  Sum,
  Mean,
  Product,
  Spread,
  Variance,
  Deviation,
  LogSumExp,
  Min,
  Max
};

struct GroupFoldProblem {
  GroupedRows rows;
  GroupFold kind;
  DType result_dtype;  // the input's, or int64
  void* values;
  int64_t* positions = nullptr;  // of extrema, if wanted
  // Laid out like the values, which it may be. An empty group keeps it.
  const void* initial = nullptr;
  bool includes_initial = false;  // in the results of the others
  double alpha = 1;               // the factor of a sum
  int64_t whole_alpha = 1;
  double correction = 0;
  AnchorOf<double>* anchors = nullptr;  // as in FoldProblem
};

// `select` has a slice for each result, with the rows' stride. It writes a mode as a median.
struct GroupSelectProblem {
  GroupedRows rows;
  SelectProblem select;
  bool finds_modes;
};

template <class Key>
struct GroupSelectTask {
  GroupedRows rows;
  SelectTask<Key> select;
  bool finds_modes;

  explicit GroupSelectTask(const GroupSelectProblem& problem)
      : rows(problem.rows), select(problem.select), finds_modes(problem.finds_modes) {}

  THOPS_INLINE Key bits_at(SliceOffsets at, uint32_t row) const {
    return select.input.data[at.input + row * rows.row_stride];
  }

  THOPS_INLINE Key key_at(SliceOffsets at, uint32_t row) const {
    return select.input.codec.encode(bits_at(at, row));
  }

  THOPS_INLINE bool needs_row(Key key) const {
    return select.indices != nullptr ||
           (select.rule != RankRule::Quantiles && select.input.codec.is_lossy(key));
  }

  // For a key that the group has.
  THOPS_INLINE Found<Key> search(SliceOffsets at, Extent group, Key key) const {
    if (!needs_row(key)) return {key, 0};
    uint32_t place = group.begin;
    while (key_at(at, rows.row_at(place)) != key) ++place;
    return {key, rows.row_at(place)};
  }

  // NaN, or 0 for integers.
  THOPS_INLINE void write_empty(SliceOffsets at, int64_t number) const {
    const int64_t place = number * select.input.plan.slices + at.output;
    if (select.rule == RankRule::Quantiles) {
      select.write(at, number, {.rank = 0, .weight = 0, .slope = 0, .is_invalid = true}, {}, {});
    } else {
      static_cast<Key*>(select.values)[place] = is_floating(select.dtype) ? kMaxKey<Key> : 0;
    }
    if (select.indices != nullptr) select.indices[place] = -1;
    if (select.quantiles.next_indices != nullptr) select.quantiles.next_indices[place] = -1;
  }
};

}  // namespace thops
