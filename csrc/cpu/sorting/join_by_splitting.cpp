// Splits groups of rows that agree so far, until each has only equal rows. A row's word is then
// where its group starts in sorted order.
//
// A group is sorted by where each row first differs from the group's first, in which direction, and
// by what it has there. Rows that tie go on from that place, so each is read once, and only up to
// the point that sets it apart.
#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "cpu/primitives/lane_masks.h"
#include "cpu/primitives/row_sorter.h"
#include "cpu/runtime/kernels.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// All threads work on a group of this many rows. Smaller groups are shared among them.
constexpr int64_t kLargeGroup = 1 << 15;
constexpr int64_t kComparedPerThread = 1 << 15;
constexpr int kRowsAhead = 8;

// A stretch of the sorted order, whose rows agree before `column`.
struct Group {
  int64_t begin;
  int64_t end;
  int64_t column;

  int64_t size() const { return end - begin; }
};

// A row's mark is 0 if it equals the pivot within the window. Otherwise its low half has 32 bits of
// the row from the first difference on. Its high half is how far that lies from the window's end,
// and is negative for a smaller row. An 8-byte element counts as two places.
template <class Key>
class Marker {
 public:
  Marker(const JoinProblem& problem, int64_t column)
      : codec_(problem.dtype), first_(column), end_(lesser(column + kWindow, problem.columns)) {}

  THOPS_INLINE int64_t mark(const Key* row, const Key* pivot) const {
    const int64_t column = first_difference(row, pivot);
    if (column == end_) return 0;
    const auto own = key_ordinal(codec_.encode(row[column]));
    const auto other = key_ordinal(codec_.encode(pivot[column]));
    int64_t distance = (end_ - column) * kPlaces;
    uint32_t bits = 0;
    if constexpr (kPlaces == 2) {
      const bool is_low = (own ^ other) >> 32 == 0;
      distance -= is_low;
      bits = static_cast<uint32_t>(is_low ? own : own >> 32);
    } else {
      for (int i = 0; i < lesser<int64_t>(end_ - column, kColumns); ++i) {
        const uint32_t ordinal = key_ordinal(codec_.encode(row[column + i]));
        bits |= ordinal << 8 * sizeof(Key) * (kColumns - 1 - i);
      }
    }
    return (own < other ? -distance : distance) * (int64_t{1} << 32) + bits;
  }

  // Rows with the same mark agree before this column.
  int64_t column_after(int64_t mark) const {
    const int64_t places_left = std::abs(mark >> 32) - kColumns;
    return end_ - ceil_div(greater<int64_t>(places_left, 0), kPlaces);
  }

 private:
  static constexpr int64_t kWindow = 1 << 20;
  static constexpr int kPlaces = sizeof(Key) == 8 ? 2 : 1;
  static constexpr int kColumns = sizeof(Key) == 8 ? 1 : 4 / sizeof(Key);

  THOPS_INLINE int64_t first_difference(const Key* row, const Key* pivot) const {
    if (row == pivot) return end_;
    int64_t column = first_;
    for (; column + kLanes<Key> <= end_; column += kLanes<Key>) {
      const uint64_t same =
          lanes_equal(codec_.encode(load(row + column)), codec_.encode(load(pivot + column)));
      if (same != first_bits(kLanes<Key>)) return column + std::countr_one(same);
    }
    while (column < end_ && codec_.encode(row[column]) == codec_.encode(pivot[column])) ++column;
    return column;
  }

  KeyCodec<Key> codec_;
  int64_t first_;
  int64_t end_;
};

template <class Key>
class Splitter {
  using Items = RowSorter<int64_t>::Items;

 public:
  explicit Splitter(const JoinProblem& problem)
      : problem_(problem), order_(problem.rows), marks_(problem.rows) {
    std::iota(order_.data(), order_.data() + problem.rows, 0U);
  }

  void write_words() const {
    split_small_groups(split_large_groups());
    parallel_for(problem_.rows, kLargeGroup, [&](int64_t begin, int64_t end) {
      for (int64_t rank = begin; rank < end; ++rank) problem_.words[order_[rank]] = marks_[rank];
    });
  }

 private:
  // Returns the groups that are left.
  std::vector<Group> split_large_groups() const {
    std::vector<Group> small;
    std::vector<Group> large{{0, problem_.rows, 0}};
    RowSorter<int64_t> sorter;
    while (!large.empty()) {
      const Group group = large.back();
      large.pop_back();
      split(group, sorter,
            [&](Group part) { (part.size() >= kLargeGroup ? large : small).push_back(part); });
    }
    return small;
  }

  void split_small_groups(const std::vector<Group>& groups) const {
    const int64_t count = std::ssize(groups);
    const int64_t work = problem_.rows * problem_.columns / kComparedPerThread;
    const int64_t threads = lesser<int64_t>(lesser(count, work + 1), available_threads());
    const int64_t at_once = count / 64 / available_threads() + 1;
    std::atomic<int64_t> next = 0;
    parallel_for(threads, 1, [&](int64_t, int64_t) {
      RowSorter<int64_t> sorter;
      std::vector<Group> pending;
      for (int64_t first = next.fetch_add(at_once); first < count;
           first = next.fetch_add(at_once)) {
        pending.assign(groups.begin() + first, groups.begin() + lesser(first + at_once, count));
        while (!pending.empty()) {
          const Group group = pending.back();
          pending.pop_back();
          if (pending.size() >= kRowsAhead) fetch_first_rows(pending.end()[-kRowsAhead]);
          split(group, sorter, [&](Group part) { pending.push_back(part); });
        }
      }
    });
  }

  // Calls keep(part) for the parts that need more splitting.
  template <class Keep>
  void split(Group group, RowSorter<int64_t>& sorter, Keep keep) const {
    const Marker<Key> marker(problem_, group.column);
    write_marks(group, marker);
    const Items items = Items{marks_.data(), order_.data()}.from(group.begin);
    if (group.size() >= kLargeGroup) {
      sort_together(items, group.size());
    } else if (const Items sorted = sorter.sort(items, group.size()); sorted.keys != items.keys) {
      sorted.copy_to(items, group.size());
    }
    for (int64_t begin = group.begin, end = begin + 1; begin < group.end; begin = end++) {
      while (end < group.end && marks_[end] == marks_[begin]) ++end;
      const Group part{begin, end, marker.column_after(marks_[begin])};
      if (part.size() > 1 && part.column < problem_.columns) {
        keep(part);
      } else {
        std::fill(&marks_[begin], &marks_[begin] + part.size(), begin);
      }
    }
  }

  void write_marks(Group group, const Marker<Key> marker) const {
    const Key* const pivot = row_at(group.begin);
    const int64_t grain = grain_for(problem_.columns - group.column, kComparedPerThread);
    parallel_for(group.size(), grain, [&](int64_t begin, int64_t end) {
      const int64_t last = group.begin + end - 1;
      for (int64_t rank = group.begin + begin; rank <= last; ++rank) {
        prefetch(row_at(lesser(rank + 2 * kRowsAhead, last)) + group.column, 0);
        marks_[rank] = marker.mark(row_at(rank), pivot);
      }
    });
  }

  static void sort_together(Items items, int64_t count) {
    if (std::is_sorted(items.keys, items.keys + count)) return;
    const Buffer<int64_t> sorted(count);
    const Buffer<int64_t> sources(count);
    sort({.input = {.plan = {.length = count}, .data = items.keys, .dtype = DType::Int64},
          .is_descending = false,
          .values = sorted.data(),
          .indices = sources.data()});
    parallel_for(count, kLargeGroup / 4, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) sources[i] = items.values[sources[i]];
    });
    parallel_for(count, kLargeGroup / 4, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        items.keys[i] = sorted[i], items.values[i] = static_cast<uint32_t>(sources[i]);
    });
  }

  const Key* row_at(int64_t rank) const {
    return static_cast<const Key*>(problem_.data) + order_[rank] * problem_.columns;
  }

  THOPS_INLINE void fetch_first_rows(Group group) const {
    for (int64_t rank = group.begin; rank < lesser(group.begin + kRowsAhead, group.end); ++rank)
      prefetch(row_at(rank) + group.column, 0);
  }

  const JoinProblem& problem_;
  Buffer<uint32_t> order_;  // the row at each rank
  Buffer<int64_t> marks_;   // its mark, and then its word
};

}  // namespace

void join_by_splitting(const JoinProblem& problem) {
  with_key_type(problem.dtype, [&]<class Key>(Key) { Splitter<Key>(problem).write_words(); });
}

}  // namespace thops::cpu::THOPS_ISA
