// Labels and ids mostly fill a small range, in which a table can have a slot for every key. That
// takes neither a hash nor a sort.
#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "cpu/primitives/slices/rows.h"
#include "cpu/sorting/key_range.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A larger table would miss the caches for nearly every key.
constexpr int64_t kMostSlots = 1 << 22;

struct Slot {
  uint32_t count;
  uint32_t first;  // and then the rank
};

// Gives up as soon as the range is seen to have more than `most` keys.
template <class Key>
std::optional<KeyRange<Key>> find_range(const UniqueProblem& problem, uint64_t most) {
  if (sizeof(Key) == 1) return KeyRange<Key>{kMinKey<Key>, kMaxKey<Key>};
  const KeyCodec<Key> codec(problem.dtype);
  const auto range_of = [&](int64_t begin, int64_t end) {
    KeyRange<Key> range;
    for (; begin < end; begin += kKeyBatch) {
      for_each_key_batch(codec, static_cast<const Key*>(problem.data), begin,
                         lesser(begin + kKeyBatch, end), [&](const Key* keys, int count) {
                           KeyRange<Key> own;
                           for (int i = 0; i < count; ++i) own.take({keys[i], keys[i]});
                           range.take(own);
                         });
      if (range.offset(range.high) >= most) break;
    }
    return range;
  };
  KeyRange<Key> all = range_of(0, lesser<int64_t>(problem.length, 64));
  if (all.offset(all.high) >= most) return std::nullopt;
  const RowParts parts(problem.length);
  std::vector<KeyRange<Key>> ranges(parts.count);
  parts.for_each(
      [&](int64_t part, int64_t begin, int64_t end) { ranges[part] = range_of(begin, end); });
  for (const KeyRange<Key> range : ranges) all.take(range);
  return all.offset(all.high) < most ? std::optional(all) : std::nullopt;
}

template <class Key>
class KeyTables {
 public:
  KeyTables(const UniqueProblem& problem, KeyRange<Key> range)
      : problem_(problem),
        codec_(problem.dtype),
        range_(range),
        size_(static_cast<int64_t>(range.offset(range.high)) + 1),
        pitch_(round_up(size_, 16)),
        parts_(problem.length) {
    parts_.count = std::clamp<int64_t>(problem.length / size_, 1, parts_.count);
    slots_.reserve(parts_.count * pitch_);
  }

  void write_results() const {
    parts_.for_each([&](int64_t part, int64_t begin, int64_t end) {
      tally(begin, end, &slots_[part * pitch_]);
    });
    const RowParts stretches(size_);
    std::vector<int64_t> ranks(stretches.count + 1);
    stretches.for_each([&](int64_t stretch, int64_t begin, int64_t end) {
      ranks[stretch + 1] = merge(begin, end);
    });
    std::inclusive_scan(ranks.begin(), ranks.end(), ranks.begin());
    *problem_.found = ranks.back();
    stretches.for_each([&](int64_t stretch, int64_t begin, int64_t end) {
      write_values(begin, end, ranks[stretch]);
    });
    if (problem_.inverse == nullptr) return;
    RowParts(problem_.length).for_each([&](int64_t, int64_t begin, int64_t end) {
      write_inverse(begin, end);
    });
  }

 private:
  const Key* bits() const { return static_cast<const Key*>(problem_.data); }

  // Calls visit(first position, the slots' numbers, how many).
  template <class Visit>
  THOPS_INLINE void for_each_batch(int64_t begin, int64_t end, Visit visit) const {
    const KeyRange<Key> range = range_;
    for_each_key_batch(codec_, bits(), begin, end, [&](const Key* keys, int count) {
      uint32_t numbers[kKeyBatch];
      for (int i = 0; i < count; ++i) numbers[i] = static_cast<uint32_t>(range.offset(keys[i]));
      visit(begin, numbers, count);
      begin += count;
    });
  }

  // Positions are kept inverted, so that the first is the largest and an empty slot is all zeros.
  void tally(int64_t begin, int64_t end, Slot* table) const {
    std::fill_n(table, size_, Slot{});
    for_each_batch(begin, end, [=](int64_t first, const uint32_t* numbers, int count) {
      for_each_address(numbers, count, [=](int i, uint32_t number) THOPS_INLINE_LAMBDA {
        ++table[number].count;
        table[number].first = greater(table[number].first, ~static_cast<uint32_t>(first + i));
      });
    });
  }

  // Leaves the totals in the first table, and returns how many of those keys occur.
  int64_t merge(int64_t begin, int64_t end) const {
    Slot* const all = slots_.data();
    for (int64_t part = 1; part < parts_.count; ++part) {
      const Slot* const own = all + part * pitch_;
      for (int64_t i = begin; i < end; ++i)
        all[i] = {all[i].count + own[i].count, greater(all[i].first, own[i].first)};
    }
    return std::count_if(all + begin, all + end, [](Slot slot) { return slot.count != 0; });
  }

  void write_values(int64_t begin, int64_t end, int64_t rank) const {
    const UniqueProblem problem = problem_;
    Slot* const table = slots_.data();
    for (; begin < end; begin += kKeyBatch) {
      // Listing the slots that are in use takes no branch, which would often be guessed wrong.
      uint32_t used[kKeyBatch];
      int count = 0;
      for (int64_t i = begin; i < lesser(begin + kKeyBatch, end); ++i) {
        used[count] = static_cast<uint32_t>(i);
        count += table[i].count != 0;
      }
      for (int i = 0; i < count; ++i, ++rank) {
        Slot& slot = table[used[i]];
        const uint32_t first = ~std::exchange(slot.first, static_cast<uint32_t>(rank));
        const Key key = key_at_ordinal<Key>(uint64_t{key_ordinal(range_.low)} + used[i]);
        problem.put(rank, codec_.bits_of(key, [&] { return bits()[first]; }), first, slot.count);
      }
    }
  }

  void write_inverse(int64_t begin, int64_t end) const {
    for_each_batch(begin, end, [&](int64_t first, const uint32_t* numbers, int count) {
      const Slot* const table = slots_.data();
      int64_t* const ranks = problem_.inverse + first;
      for (int i = 0; i < count; ++i) ranks[i] = table[numbers[i]].first;
    });
  }

  const UniqueProblem& problem_;
  KeyCodec<Key> codec_;
  KeyRange<Key> range_;
  int64_t size_;
  int64_t pitch_;
  RowParts parts_;  // one for each table
  Buffer<Slot> slots_;
};

}  // namespace

bool unique_by_counting(const UniqueProblem& problem) {
  // Tables that are too large for each thread to have one leave some idle, where a sort would not.
  const int64_t threads = RowParts(problem.length).count;
  const int64_t most = threads <= 4 ? 4 * problem.length : 4 * problem.length / threads;
  return with_key_type(problem.dtype, [&]<class Key>(Key) {
    const auto range = find_range<Key>(problem, lesser(most, kMostSlots));
    if (range) KeyTables<Key>(problem, *range).write_results();
    return range.has_value();
  });
}

}  // namespace thops::cpu::THOPS_ISA
