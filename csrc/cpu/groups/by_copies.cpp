// A group's keys are copied out a cache line of columns at a time. A quickselect finds the ranks
// of each column, and a sort its mode.
#include <algorithm>
#include <vector>

#include "cpu/groups/shares.h"
#include "cpu/groups/strategies.h"
#include "cpu/primitives/quickselect.h"
#include "cpu/primitives/row_sorter.h"
#include "cpu/primitives/vector_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class GroupSelector {
  using Wide = WideKey<Key>;

 public:
  static constexpr int kMostColumns = 16;

  explicit GroupSelector(const GroupSelectTask<Key>& task) : task_(task) {}

  // Fewer where the group is so large that their copies would be much of the input.
  static int columns_for(const GroupedRows& rows, Extent group, int threads) {
    constexpr int64_t kLeastRoom = 1 << 18;
    // The many small groups are spared the divisions.
    if (group.size < kLeastRoom / kMostColumns) return kMostColumns;
    const int64_t room = greater(rows.length * rows.inners / 64 / threads, kLeastRoom);
    return static_cast<int>(std::clamp<int64_t>(room / (int64_t{group.size} + 1), 1, kMostColumns));
  }

  void select(int64_t outer, int64_t number, int64_t first_column, int most_columns) {
    const GroupedRows& rows = task_.rows;
    const Extent group = rows.extent_of(number);
    const auto columns =
        static_cast<int>(lesser<int64_t>(rows.inners - first_column, most_columns));
    const int64_t pitch = room_to_partition(group.size);
    keys_.reserve((columns + 1) * pitch);
    copy_keys(rows.locate(outer, number, first_column), group, columns, pitch);
    for (int column = 0; column < columns; ++column) {
      const SliceOffsets at = rows.locate(outer, number, first_column + column);
      Wide* const keys = keys_.data() + column * pitch;
      if (group.size == 0) {
        for (int64_t i = 0; i < task_.select.targets(); ++i) task_.write_empty(at, i);
      } else if (task_.finds_modes) {
        const Found<Key> found = task_.search(at, group, find_mode(keys, group.size));
        task_.select.write(at, 0, {}, found, found);
      } else {
        find_ranks(at, group, keys, keys_.data() + columns * pitch);
      }
    }
  }

 private:
  void copy_keys(SliceOffsets at, Extent group, int columns, int64_t pitch) const {
    const GroupedRows rows = task_.rows;
    const KeyCodec<Key> codec = task_.select.input.codec;
    const Key* const data = task_.select.input.data + at.input;
    Wide* const __restrict keys = keys_.data();
    if (rows.order == nullptr && rows.inners == 1 && rows.row_stride == 1) {
      for (int64_t i = 0; i < group.size; ++i) keys[i] = codec.encode(data[group.begin + i]);
      return;
    }
    for (uint32_t i = 0; i < group.size; ++i) {
      const int64_t later = lesser<int64_t>(int64_t{group.begin} + i + 16, rows.length - 1);
      prefetch(data + rows.row_at(later) * rows.row_stride, 0);
      const Key* const row = data + rows.row_at(group.begin + i) * rows.row_stride;
      for (int column = 0; column < columns; ++column) keys[column * pitch + i] = row[column];
    }
    for (Wide* own = keys; own < keys + columns * pitch; own += pitch) {
      for (int64_t i = 0; i < group.size; ++i) own[i] = codec.encode(static_cast<Key>(own[i]));
    }
  }

  Key find_mode(Wide* keys, int64_t size) {
    if (size <= 16 * kLanes<Wide>) {
      store(keys + size, broadcast(kMaxKey<Wide>));
      sort_vectors(keys, ceil_div(size, kLanes<Wide>));
    } else {
      keys = sorter_.sort({keys, nullptr}, size).keys;
    }
    // A run only takes the lead if it is longer than the best so far.
    int64_t best = 0;
    int64_t longest = 1;
    for (int64_t i = 1; i < size; ++i) {
      if (keys[i] == keys[i - longest]) best = i, ++longest;
    }
    return static_cast<Key>(keys[best]);
  }

  void find_ranks(SliceOffsets at, Extent group, Wide* keys, Wide* spare) {
    const SelectTask<Key>& select = task_.select;
    uint32_t nans = 0;
    if (select.counts_nans()) {
      for (int64_t i = 0; i < group.size; ++i) nans += keys[i] == kMaxKey<Key>;
    }
    ranks_.clear();
    for (int64_t i = 0; i < select.targets(); ++i) {
      const Target target = select.target(i, nans, group.size);
      ranks_.push_back(target.rank);
      if (target.next_rank() != target.rank) ranks_.push_back(target.next_rank());
    }
    if (select.targets() > 1) std::ranges::sort(ranks_);
    found_.resize(ranks_.size());
    quickselect(keys, spare, group.size, ranks_, 0, found_.data());
    const auto at_rank = [&](uint32_t rank) {
      const Wide key = found_[std::ranges::lower_bound(ranks_, rank) - ranks_.begin()];
      return task_.search(at, group, static_cast<Key>(key));
    };
    for (int64_t i = 0; i < select.targets(); ++i) {
      const Target target = select.target(i, nans, group.size);
      const Found<Key> found = at_rank(target.rank);
      select.write(at, i, target, found, target.weight > 0 ? at_rank(target.next_rank()) : found);
    }
  }

  const GroupSelectTask<Key>& task_;
  Buffer<Wide> keys_;
  RowSorter<Wide> sorter_;
  std::vector<uint32_t> ranks_;
  std::vector<Wide> found_;
};

}  // namespace

void select_in_groups_by_copies(const GroupSelectProblem& problem) {
  with_key_type(problem.rows.dtype, [&]<class Key>(Key) {
    using Selector = GroupSelector<Key>;
    const GroupSelectTask<Key> task(problem);
    const GroupedRows& rows = problem.rows;
    const int threads = available_threads();
    // Threads share a large group by its columns.
    const GroupShares shares(rows, /*can_cut=*/rows.inners * rows.outers > 1);
    shares.for_each_run([&](int64_t outer, int64_t group, int64_t end) {
      Selector selector(task);
      for (; group < end; ++group) {
        const Extent extent = rows.extent_of(group);
        const int step = Selector::columns_for(rows, extent, threads);
        for (int64_t column = 0; column < rows.inners && !shares.is_large(extent); column += step)
          selector.select(outer, group, column, step);
      }
    });
    const auto step_of = [&](Extent group) {
      const int64_t shared =
          ceil_div(rows.inners * rows.outers * shares.large_rows() / group.size, threads);
      return lesser<int64_t>(Selector::columns_for(rows, group, threads), shared);
    };
    const GroupShares::Pieces strips(
        shares, [&](Extent group) { return rows.outers * ceil_div(rows.inners, step_of(group)); });
    strips.for_each<Selector>(task, [&](Selector& selector, int64_t large, int64_t strip) {
      const int64_t step = step_of(rows.extent_of(strips.group(large)));
      selector.select(strip % rows.outers, strips.group(large), strip / rows.outers * step,
                      static_cast<int>(step));
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
