#include <algorithm>
#include <functional>
#include <vector>

#include "cpu/primitives/radix_sort.h"
#include "cpu/selection/row_selector.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Up to this many keys, comparing all pairs in vectors beats sorting with branches.
constexpr int64_t kMaxKeysToRank = 24 * kLanes<int32_t>;

// The keys below the k-th and the first copies of the k-th itself, each in order of position.
template <class Wide>
struct Gathered {
  std::vector<Wide> keys;
  std::vector<Wide> positions;  // as wide as the keys, so that both pack with one mask
  std::vector<Wide> ties;

  void append(const Gathered& later) {
    keys.insert(keys.end(), later.keys.begin(), later.keys.end());
    positions.insert(positions.end(), later.positions.begin(), later.positions.end());
    ties.insert(ties.end(), later.ties.begin(), later.ties.end());
  }
};

template <class Key, class Wide>
void gather(const TopKTask<Key>& task, const Key* bits, int64_t begin, int64_t end, Wide last,
            Gathered<Wide>& into) {
  constexpr int kWidth = kLanes<Wide>;
  into.keys.clear();
  into.positions.clear();
  into.ties.clear();
  const Vector<Wide> lasts = broadcast(last);
  Vector<Wide> lane_numbers;
  for (int lane = 0; lane < kWidth; ++lane) lane_numbers[lane] = lane;

  for (int64_t start = begin; start < end; start += kKeyBatch) {
    const int64_t size = lesser<int64_t>(kKeyBatch, end - start);
    alignas(64) Wide keys[kKeyBatch];
    encode_wide(task.input.codec, bits + start, size, keys);
    std::fill(keys + size, keys + round_up(size, kWidth), kMaxKey<Wide>);
    const bool wants_ties = into.ties.size() < task.k;
    // With a small k, most batches have nothing.
    Vector<Wide> smallest = load(keys);
    for (int64_t i = kWidth; i < size; i += kWidth) smallest = lesser(smallest, load(keys + i));
    if (!any_lane(wants_ties ? smallest <= lasts : smallest < lasts)) continue;

    alignas(64) Wide kept[3][kKeyBatch + kWidth];
    Wide* ends[] = {kept[0], kept[1], kept[2]};
    for (int64_t i = 0; i < size; i += kWidth) {
      const Vector<Wide> some = load(keys + i);
      // Positions past 2^31 wrap in 32-bit lanes, and are read back as unsigned.
      const Vector<Wide> positions =
          Vector<Wide>(Vector<std::make_unsigned_t<Wide>>(lane_numbers) +
                       static_cast<std::make_unsigned_t<Wide>>(start + i));
      const uint32_t smaller = lanes_less<Wide>(some, lasts);
      const uint32_t equal =
          first_lanes<Wide>(size - i) & ~smaller & ~lanes_less<Wide>(lasts, some);
      ends[0] = append_lanes(ends[0], some, smaller);
      ends[1] = append_lanes(ends[1], positions, smaller);
      if (equal != 0) ends[2] = append_lanes(ends[2], positions, equal);
    }
    into.keys.insert(into.keys.end(), kept[0], ends[0]);
    into.positions.insert(into.positions.end(), kept[1], ends[1]);
    if (wants_ties) into.ties.insert(into.ties.end(), kept[2], ends[2]);
  }
}

// Puts keys that only rise or only fall in order, and says whether they did. They come from sorted
// input, on which the other methods gain nothing while ATen's branches are all predicted.
template <class Wide>
bool order_if_monotonic(Gathered<Wide>& chosen) {
  const auto keys = chosen.keys.begin();
  const auto positions = chosen.positions.begin();
  const int64_t count = std::ssize(chosen.keys);
  if (std::is_sorted(keys, keys + count)) return true;
  if (!std::is_sorted(keys, keys + count, std::greater())) return false;
  std::reverse(keys, keys + count);
  std::reverse(positions, positions + count);
  for (int64_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && keys[end] == keys[first]) ++end;
    std::reverse(positions + first, positions + end);  // ties stay in order of position
  }
  return true;
}

// Calls place(rank, i) for each of the keys, where equal ones keep their order.
template <class Wide, class Place>
void rank_by_comparing(const std::vector<Wide>& keys, Place place) {
  constexpr int kWidth = kLanes<Wide>;
  const int count = static_cast<int>(keys.size());
  for (int base = 0; base < count; base += kWidth) {
    const int size = lesser(kWidth, count - base);
    const Vector<Wide> some = load_widened<Wide>(keys.data() + base, size);
    Vector<Wide> lane_numbers;
    for (int lane = 0; lane < kWidth; ++lane) lane_numbers[lane] = base + lane;
    Vector<Wide> ranks{};
    for (int i = 0; i < base; ++i) ranks = some >= keys[i] ? ranks + 1 : ranks;
    // These keys are all below another, so adding one cannot overflow.
    for (int i = base; i < base + size; ++i)
      ranks = (lane_numbers > i ? some + 1 : some) > keys[i] ? ranks + 1 : ranks;
    for (int i = base + size; i < count; ++i) ranks = some > keys[i] ? ranks + 1 : ranks;
    for (int lane = 0; lane < size; ++lane) place(ranks[lane], base + lane);
  }
}

}  // namespace

template <class Key>
void select_by_rows(const TopKTask<Key>& task, RowMethod method) {
  using Wide = WideKey<Key>;
  parallel_rows(task.input, /*elements_per_thread=*/8192, [&](RowReader<Key>& reader) {
    RowSelector<Key> selector(task.input.codec, method);
    const RowParts parts(task.input.plan.length);
    std::vector<Gathered<Wide>> gathered(parts.count);
    std::vector<Wide> spare;
    while (const Row<Key> row = reader.next()) {
      const uint32_t last_rank[] = {task.k - 1};
      Wide last = 0;
      selector.select(row, last_rank, false, &last);
      parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
        gather(task, row.bits, begin, end, last, gathered[part]);
      });
      Gathered<Wide>& chosen = gathered[0];
      for (int64_t part = 1; part < parts.count; ++part) chosen.append(gathered[part]);

      const auto write = [&](int64_t rank, Wide key, Wide position) {
        task.write(row.at, rank, static_cast<Key>(key), static_cast<uint32_t>(position));
      };
      const int64_t smaller = std::ssize(chosen.keys);
      const bool is_in_order = smaller > kLanes<Wide> && order_if_monotonic(chosen);
      if (!is_in_order && smaller <= kMaxKeysToRank) {
        rank_by_comparing(chosen.keys, [&](int64_t rank, int i) {
          write(rank, chosen.keys[i], chosen.positions[i]);
        });
      } else {
        KeysAndValues<Wide, Wide> sorted{chosen.keys.data(), chosen.positions.data()};
        if (!is_in_order) {
          spare.resize(2 * smaller);
          sorted = sort_by_key(sorted, {spare.data(), spare.data() + smaller}, smaller);
        }
        for (int64_t i = 0; i < smaller; ++i) write(i, sorted.keys[i], sorted.values[i]);
      }
      for (int64_t i = smaller; i < task.k; ++i) write(i, last, chosen.ties[i - smaller]);
    }
  });
}

#define THOPS_INSTANTIATE(Key) template void select_by_rows(const TopKTask<Key>&, RowMethod);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
