#include "cpu/selection/row_selector.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "core/primitives/key_hash.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Ranks within this fraction of a row share a pass over it.
constexpr int64_t kBracketsPerRow = 16;

// What a pass over part of a row saw of the keys from `low` to `high`. Copies of the two ends are
// only counted, so that repeated values cannot swell `inside`.
template <class Wide>
struct Sieved {
  int64_t below = 0;
  int64_t through_low = 0;
  int64_t above = 0;
  int64_t largest = 0;
  std::vector<Wide> inside;
};

template <class Key, class Wide>
Sieved<Wide> sieve(KeyCodec<Key> codec, const Key* bits, int64_t count, Wide low, Wide high) {
  constexpr int kWidth = kLanes<Wide>;
  const Vector<Wide> lows = broadcast(low);
  const Vector<Wide> highs = broadcast(high);
  Sieved<Wide> seen;
  Vector<Wide> below{};
  Vector<Wide> past_low{};
  Vector<Wide> above{};
  Vector<Wide> largest{};
  for (int64_t start = 0; start < count; start += kKeyBatch) {
    const int64_t size = lesser<int64_t>(kKeyBatch, count - start);
    alignas(64) Wide keys[kKeyBatch];
    alignas(64) Wide kept[kKeyBatch + kWidth];
    encode_wide(codec, bits + start, size, keys);
    // Copies of `low` are neither below it, past it nor above `high`.
    const int64_t padded = round_up(size, 4 * kWidth);
    std::fill(keys + size, keys + padded, low);
    seen.largest -= low == kMaxKey<Key> ? padded - size : 0;
    Wide* end = kept;
    for (int64_t i = 0; i < padded; i += 4 * kWidth) {
      Vector<Wide> batch[4];
      unroll<4>([&](auto k) THOPS_INLINE_LAMBDA { batch[k] = load(keys + i + k * kWidth); });
      unroll<4>([&](auto k) THOPS_INLINE_LAMBDA {
        const Vector<Wide> some = batch[k];
        below = some < lows ? below + 1 : below;
        past_low = some > lows ? past_low + 1 : past_low;
        above = some > highs ? above + 1 : above;
        largest = some == kMaxKey<Key> ? largest + 1 : largest;
        end = append_lanes(end, some, lanes_less<Wide>(lows, some) & lanes_less<Wide>(some, highs));
      });
    }
    seen.inside.insert(seen.inside.end(), kept, end);
  }
  seen.through_low = count;
  for (int lane = 0; lane < kWidth; ++lane) {
    seen.below += below[lane];
    seen.through_low -= past_low[lane];
    seen.above += above[lane];
    seen.largest += largest[lane];
  }
  return seen;
}

}  // namespace

template <class Key>
uint32_t RowSelector<Key>::select(const Row<Key>& row, std::span<const uint32_t> ranks,
                                  bool count_largest, Wide* found) {
  if (method_ == RowMethod::Counting) return select_by_counting(row, ranks, found);
  if (method_ == RowMethod::Quickselect) return select_in_copy(row, ranks, count_largest, found);

  uint32_t largest = 0;
  while (!ranks.empty()) {
    const int64_t reach = ranks.front() + row.length / kBracketsPerRow;
    const size_t near = std::upper_bound(ranks.begin(), ranks.end(), reach) - ranks.begin();
    largest = select_in_bracket(row, ranks.first(near), found);
    ranks = ranks.subspan(near);
    found += near;
  }
  return largest;
}

template <class Key>
uint32_t RowSelector<Key>::select_by_counting(const Row<Key>& row, std::span<const uint32_t> ranks,
                                              Wide* found) {
  if constexpr (sizeof(Key) <= 2) {
    const uint32_t* counts = counts_.of(codec_, row);
    int64_t ordinal = 0;
    int64_t before = 0;
    for (const uint32_t rank : ranks) {
      while (before + counts[ordinal] <= rank) before += counts[ordinal++];
      *found++ = key_at_ordinal<Key>(ordinal);
    }
    return counts[counts_.kKeys - 1];
  } else {
    __builtin_unreachable();
  }
}

template <class Key>
uint32_t RowSelector<Key>::select_in_copy(const Row<Key>& row, std::span<const uint32_t> ranks,
                                          bool count_largest, Wide* found) {
  keys_.reserve(row.length + kSelectSlack);
  spare_.reserve(row.length + kSelectSlack);
  Wide* keys = keys_.data();
  encode_wide(codec_, row.bits, row.length, keys);
  uint32_t largest = 0;
  if (count_largest) {
    for (int64_t i = 0; i < row.length; ++i) largest += keys[i] == kMaxKey<Key>;
  }
  quickselect(keys, spare_.data(), row.length, ranks, 0, found);
  return largest;
}

// Two keys of a sample that lie `margin` standard deviations outside the ranks.
template <class Key>
auto RowSelector<Key>::sample_bracket(const Row<Key>& row, std::span<const uint32_t> ranks,
                                      double margin) -> std::pair<Wide, Wide> {
  const int64_t samples = std::clamp<int64_t>(row.length / 128, 512, 1 << 14);
  keys_.reserve(samples + kSelectSlack);
  spare_.reserve(samples + kSelectSlack);
  parallel_for(samples, 1024, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      keys_[i] = codec_.encode(row.bits[sample_position(static_cast<uint32_t>(i), row.length)]);
    }
  });
  const auto sample_rank = [&](uint32_t rank, double side) {
    const double share = (rank + 0.5) / static_cast<double>(row.length);
    const double mean = share * static_cast<double>(samples);
    return static_cast<int64_t>(
        std::floor(mean + side * margin * (std::sqrt(mean * (1 - share)) + 1)));
  };
  const int64_t from = sample_rank(ranks.front(), -1);
  const int64_t to = sample_rank(ranks.back(), 1);
  const uint32_t end_ranks[] = {static_cast<uint32_t>(greater<int64_t>(from, 0)),
                                static_cast<uint32_t>(lesser(to, samples - 1))};
  Wide ends[2];
  quickselect(keys_.data(), spare_.data(), samples, end_ranks, 0, ends);
  return {from < 0 ? kMinKey<Key> : ends[0], to >= samples ? kMaxKey<Key> : ends[1]};
}

// Floyd and Rivest's method: a sample gives two keys that almost surely bracket the ranks, and one
// pass over the row keeps the few keys between them.
template <class Key>
uint32_t RowSelector<Key>::select_in_bracket(const Row<Key>& row, std::span<const uint32_t> ranks,
                                             Wide* found) {
  const RowParts parts(row.length);
  Wide low = 0;
  Wide high = 0;
  std::vector<Sieved<Wide>> seen(parts.count);
  Sieved<Wide> all;
  int64_t inside = 0;
  // A bracket that misses is widened, in the end to all keys.
  for (double margin = 3;; margin *= 3) {
    std::tie(low, high) = sample_bracket(row, ranks, margin);
    parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
      seen[part] = sieve(codec_, row.bits + begin, end - begin, low, high);
    });
    all = {};
    inside = 0;
    for (const Sieved<Wide>& part : seen) {
      all.below += part.below;
      all.through_low += part.through_low;
      all.above += part.above;
      all.largest += part.largest;
      inside += std::ssize(part.inside);
    }
    if (ranks.front() >= all.below && ranks.back() < row.length - all.above) break;
  }

  size_t first = 0;
  size_t last = ranks.size();
  while (first < last && ranks[first] < all.through_low) found[first++] = low;
  while (first < last && ranks[last - 1] >= all.through_low + inside) found[--last] = high;
  keys_.reserve(inside + kSelectSlack);
  Wide* end = keys_.data();
  for (const Sieved<Wide>& part : seen)
    end = std::copy(part.inside.begin(), part.inside.end(), end);
  seen.clear();
  spare_.reserve(inside + kSelectSlack);
  quickselect(keys_.data(), spare_.data(), inside, ranks.subspan(first, last - first),
              all.through_low, found + first);
  return static_cast<uint32_t>(all.largest);
}

#define THOPS_INSTANTIATE(Key) template class RowSelector<Key>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
