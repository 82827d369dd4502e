// Each thread tallies its part in a table, and the tables are merged in the order of the parts.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "core/primitives/key_hash.h"
#include "cpu/primitives/row_sorter.h"
#include "cpu/primitives/slices/rows.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A table with more would leave L2.
constexpr int64_t kMostDistinct = 1 << 16;

template <class Key>
class Tallies {
 public:
  struct Slot {
    Key key;
    uint32_t count;  // 0 if the slot is free
    uint32_t first;  // and then the rank
  };

  explicit Tallies(int64_t most) : most_(most), slots_(kFewestSlots) {}

  // The slot that has the key, or the free one where it belongs. The salt is secret, and most slots
  // are free, so no choice of keys makes for long searches.
  THOPS_INLINE Slot& find(Key key) {
    const size_t mask = slots_.size() - 1;
    size_t at = hash_key(key, salt_) >> shift_;
    while (slots_[at].key != key && slots_[at].count != 0) at = (at + 1) & mask;
    return slots_[at];
  }

  // Returns false if there are too many keys.
  THOPS_INLINE bool add(Key key, uint32_t count, uint32_t first) {
    Slot& slot = find(key);
    if (slot.count == 0) [[unlikely]]
      return insert(slot, {key, count, first});
    slot.count += count;
    return true;
  }

  int64_t size() const { return size_; }

  template <class Visit>
  void for_each(Visit visit) {
    for (Slot& slot : slots_) {
      if (slot.count != 0) visit(slot);
    }
  }

 private:
  static constexpr int kFewestSlots = 256;

  bool insert(Slot& slot, Slot entry) {
    slot = entry;
    // A collision costs a wrong branch, so a table that stays in cache is kept emptier.
    const int64_t slots_per_key = size_ < 4096 ? 16 : 4;
    if (++size_ * slots_per_key > std::ssize(slots_)) {
      --shift_;
      for (const Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (old.count != 0) find(old.key) = old;
      }
    }
    return size_ <= most_;
  }

  int64_t most_;
  int64_t size_ = 0;
  int shift_ = 32 - ceil_log2(kFewestSlots);
  uint32_t salt_ = process_salt();
  std::vector<Slot> slots_;
};

// Leaves each key's rank in its slot.
template <class Key>
void write_in_order(const UniqueProblem& problem, const KeyCodec<Key>& codec, Tallies<Key>& table) {
  const Buffer<Key> keys(table.size());
  const Buffer<uint32_t> firsts(table.size());
  int64_t distinct = 0;
  table.for_each([&](const auto& slot) {
    keys[distinct] = slot.key;
    firsts[distinct++] = slot.first;
  });
  RowSorter<Key> sorter;
  const auto sorted = sorter.sort({keys.data(), firsts.data()}, distinct);
  for (int64_t rank = 0; rank < distinct; ++rank) {
    auto& slot = table.find(sorted.keys[rank]);
    const Key* first = static_cast<const Key*>(problem.data) + slot.first;
    problem.put(rank, codec.bits_of(slot.key, [&] { return *first; }), slot.first, slot.count);
    slot.first = static_cast<uint32_t>(rank);
  }
  *problem.found = distinct;
}

// A sample of this size would have about eight repeats if there were only `most` values. Asking it
// is far cheaper than filling a table.
template <class Key>
bool has_far_more_values(const UniqueProblem& problem, const KeyCodec<Key>& codec, int64_t most) {
  const auto count = static_cast<int64_t>(4 * std::sqrt(most));
  const int64_t spacing = problem.length / count;
  if (spacing < 4) return false;
  const Buffer<Key> keys(count);
  const auto* bits = static_cast<const Key*>(problem.data);
  for (int64_t i = 0; i < count; ++i)
    keys[i] = codec.encode(bits[i * spacing + sample_position(i, spacing)]);
  RowSorter<Key> sorter;
  Key* const sorted = sorter.sort({keys.data(), nullptr}, count).keys;
  return std::unique(sorted, sorted + count) - sorted >= count - 1;
}

template <class Key>
bool hash_keys(const UniqueProblem& problem) {
  const KeyCodec<Key> codec(problem.dtype);
  const auto* bits = static_cast<const Key*>(problem.data);
  const RowParts parts(problem.length);
  // Adding a key costs as much as sorting several.
  const int64_t most = std::clamp<int64_t>(problem.length / parts.count / 8, 16, kMostDistinct);
  if (has_far_more_values(problem, codec, most)) return false;
  std::vector<Tallies<Key>> tables(parts.count, Tallies<Key>(most));
  std::atomic<bool> has_room = true;
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    Tallies<Key> table = std::move(tables[part]);
    constexpr int64_t kBetweenLooks = int64_t{8} * kKeyBatch;
    for (int64_t next = begin; next < end && has_room;) {
      for_each_key_batch(codec, bits, next, lesser(next + kBetweenLooks, end),
                         [&](const Key* keys, int count) {
                           bool fits = has_room;
                           for (int i = 0; i < count && fits; ++i)
                             fits = table.add(keys[i], 1, static_cast<uint32_t>(next + i));
                           if (!fits) has_room = false;
                           next += count;
                         });
    }
    tables[part] = std::move(table);
  });
  Tallies<Key>& all = tables[0];
  for (int64_t part = 1; part < parts.count && has_room; ++part) {
    tables[part].for_each([&](const auto& slot) { all.add(slot.key, slot.count, slot.first); });
  }
  if (!has_room) return false;

  write_in_order(problem, codec, all);
  if (problem.inverse == nullptr) return true;
  parts.for_each([&](int64_t, int64_t begin, int64_t end) {
    int64_t* ranks = problem.inverse + begin;
    for_each_key_batch(codec, bits, begin, end, [&](const Key* keys, int count) {
      uint32_t found[kKeyBatch];
      for (int i = 0; i < count; ++i) found[i] = all.find(keys[i]).first;
      ranks = std::copy_n(found, count, ranks);
    });
  });
  return true;
}

}  // namespace

bool unique_by_hashing(const UniqueProblem& problem) {
  return with_key_type(problem.dtype, [&](auto key) { return hash_keys<decltype(key)>(problem); });
}

}  // namespace thops::cpu::THOPS_ISA
