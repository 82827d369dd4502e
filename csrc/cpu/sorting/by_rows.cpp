// Rows that fit in cache go to a RowSorter. A longer one is first dealt into buckets of about equal
// size, by the leading bits in which its keys differ, and threads then share the buckets.
#include <algorithm>
#include <atomic>
#include <vector>

#include "cpu/primitives/row_sorter.h"
#include "cpu/primitives/slices/rows.h"
#include "cpu/sorting/key_range.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// More would miss the TLB as they fill.
constexpr int64_t kMostBuckets = 2048;
constexpr int64_t kUsualBucket = 1024;

template <class Key>
class SortedRow {
  using Items = KeysAndValues<Key, uint32_t>;

 public:
  SortedRow(const SortTask<Key>& task, int64_t start) : task_(task), start_(start) {}

  void encode(int64_t begin, int64_t end, Key* keys) const {
    const KeyCodec<Key> codec = task_.codec;
    const Key* const bits = task_.data + start_;
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) keys[i] = codec.encode(bits[i]);
  }

  // Writes sorted items as the results from `rank` on.
  void write(Items items, int64_t count, int64_t rank) const {
    std::copy_n(items.values, count, task_.indices + start_ + rank);
    if (task_.values == nullptr) return;
    const KeyCodec<Key> codec = task_.codec;
    Key* const values = task_.values + start_ + rank;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) values[i] = codec.decode(items.keys[i]);
    if (codec.float_sign == 0) return;
    for (const Key lossy : {codec.flip, codec.nan_key()}) {
      if (lossy < items.keys[0] || lossy > items.keys[count - 1]) continue;
      for (int64_t i = std::lower_bound(items.keys, items.keys + count, lossy) - items.keys;
           i < count && items.keys[i] == lossy; ++i) {
        values[i] = task_.data[start_ + items.values[i]];
      }
    }
  }

  // Without `positions`, the keys are those of the whole row. They may lie in its outputs.
  void split_and_write(const Key* keys, const uint32_t* positions, int64_t count,
                       int64_t rank) const {
    const RowParts parts(count);
    const Prefixes prefixes(keys, parts);
    std::vector<uint32_t> tallies(parts.count * prefixes.count);
    parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
      for_each_address(keys + begin, end - begin,
                       [own = &tallies[part * prefixes.count], prefixes](int64_t, Key key)
                           THOPS_INLINE_LAMBDA { ++own[prefixes.of(key)]; });
    });
    const Buckets buckets(tallies, parts, prefixes.count);

    const Buffer<Key> dealt_keys(count);
    const Buffer<uint32_t> dealt_positions(count);
    const Items dealt{dealt_keys.data(), dealt_positions.data()};
    parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
      std::vector<uint32_t> next = buckets.starts_of_parts[part];
      deal(keys, positions, {begin, end}, prefixes, buckets.of_prefix.data(), next.data(), dealt);
    });
    write_buckets(dealt, buckets, count, rank, /*are_sorted=*/prefixes.shift == 0);
  }

 private:
  struct Stretch {
    int64_t begin;
    int64_t end;
  };

  // The leading bits of a key's distance from the smallest.
  struct Prefixes {
    KeyRange<Key> range;
    int shift;
    int64_t count;

    Prefixes(const Key* keys, const RowParts& parts) {
      std::vector<KeyRange<Key>> ranges(parts.count);
      parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
        KeyRange<Key> own;
        for (int64_t i = begin; i < end; ++i) own.take({keys[i], keys[i]});
        ranges[part] = own;
      });
      for (const KeyRange<Key> each : ranges) range.take(each);
      const int bits = std::clamp(ceil_log2(parts.row_length / parts.count) - 3, 8, 16);
      shift = greater(range.bits() - bits, 0);
      count = int64_t{of(range.high)} + 1;
    }

    THOPS_INLINE uint32_t of(Key key) const {
      return static_cast<uint32_t>(static_cast<std::make_unsigned_t<Key>>(range.offset(key)) >>
                                   shift);
    }
  };

  // Each has a stretch of prefixes. One that is larger than usual has a single prefix.
  struct Buckets {
    std::vector<uint16_t> of_prefix;
    std::vector<std::vector<uint32_t>> starts_of_parts;  // and then, for the first part, the end

    Buckets(const std::vector<uint32_t>& tallies, const RowParts& parts, int64_t prefixes)
        : of_prefix(prefixes), starts_of_parts(parts.count, std::vector<uint32_t>(1)) {
      std::vector<uint32_t> totals(prefixes);
      for (int64_t part = 0; part < parts.count; ++part) {
        for (int64_t i = 0; i < prefixes; ++i) totals[i] += tallies[part * prefixes + i];
      }
      const int64_t usual = greater(parts.row_length / kMostBuckets, kUsualBucket);
      int64_t bucket = 0;
      for (int64_t i = 0, size = 0; i < prefixes; size += totals[i++]) {
        if (size != 0 && totals[i] != 0 && size + totals[i] > usual) ++bucket, size = 0;
        of_prefix[i] = static_cast<uint16_t>(bucket);
      }
      parallel_for(parts.count, 1, [&](int64_t first, int64_t last) {
        for (int64_t part = first; part < last; ++part) {
          starts_of_parts[part].resize(bucket + 2);
          for (int64_t i = 0; i < prefixes; ++i)
            starts_of_parts[part][of_prefix[i]] += tallies[part * prefixes + i];
        }
      });
      uint32_t start = 0;
      for (int64_t i = 0; i < bucket + 2; ++i) {
        for (std::vector<uint32_t>& starts : starts_of_parts)
          start += std::exchange(starts[i], start);
      }
    }

    int64_t count() const { return std::ssize(starts_of_parts[0]) - 1; }
    int64_t start(int64_t bucket) const { return starts_of_parts[0][bucket]; }
    int64_t size(int64_t bucket) const { return start(bucket + 1) - start(bucket); }
  };

  static void deal(const Key* keys, const uint32_t* positions, Stretch part,
                   const Prefixes prefixes, const uint16_t* bucket_of, uint32_t* next,
                   const Items dealt) {
    uint32_t places[kKeyBatch];
    for (int64_t first = part.begin; first < part.end; first += kKeyBatch) {
      const auto count = static_cast<int>(lesser<int64_t>(part.end - first, kKeyBatch));
      for (int i = 0; i < count; ++i) places[i] = bucket_of[prefixes.of(keys[first + i])];
      for_each_address(places, count, [&](int i, uint32_t bucket) THOPS_INLINE_LAMBDA {
        places[i] = next[bucket]++;
      });
      for_each_address(places, count, [=](int i, uint32_t place) THOPS_INLINE_LAMBDA {
        prefetch(dealt.keys + place, kCacheLineBytes);
        prefetch(dealt.values + place, kCacheLineBytes);
        dealt.keys[place] = keys[first + i];
        dealt.values[place] = positions != nullptr ? positions[first + i] : first + i;
      });
    }
  }

  // If `are_sorted`, a prefix is a whole key, and so a bucket with only one needs no sorting.
  void write_buckets(Items dealt, const Buckets& buckets, int64_t count, int64_t rank,
                     bool are_sorted) const {
    const int64_t largest = 8 * greater(count / kMostBuckets, kUsualBucket);
    std::atomic<int64_t> next = 0;
    parallel_for(RowParts(count).count, 1, [&](int64_t, int64_t) {
      RowSorter<Key> sorter;
      for (int64_t bucket = next++; bucket < buckets.count(); bucket = next++) {
        const int64_t size = buckets.size(bucket);
        const int64_t start = buckets.start(bucket);
        if (size <= largest) write(sorter.sort(dealt.from(start), size), size, rank + start);
      }
    });
    for (int64_t bucket = 0; bucket < buckets.count(); ++bucket) {
      const int64_t size = buckets.size(bucket);
      if (size <= largest) continue;
      const Items items = dealt.from(buckets.start(bucket));
      const int64_t first = rank + buckets.start(bucket);
      if (!are_sorted && !std::is_sorted(items.keys, items.keys + size)) {
        split_and_write(items.keys, items.values, size, first);
        continue;
      }
      RowParts(size).for_each([&](int64_t, int64_t begin, int64_t end) {
        write(items.from(begin), end - begin, first + begin);
      });
    }
  }

  const SortTask<Key>& task_;
  int64_t start_;
};

template <class Key>
void sort_rows(const SortProblem& problem, bool splits) {
  const SortTask<Key> task(problem);
  const int64_t length = task.length;
  parallel_rows(KeyedSlices<Key>(problem.input), 1 << 12, [&](RowReader<Key>& reader) {
    const Buffer<Key> keys(splits ? 0 : length);
    RowSorter<Key> sorter;
    while (const Row<Key> row = reader.next()) {
      const SortedRow<Key> sorted(task, row.at.input);
      if (splits) {
        auto* const room = reinterpret_cast<Key*>(task.indices + row.at.input);
        RowParts(length).for_each(
            [&](int64_t, int64_t begin, int64_t end) { sorted.encode(begin, end, room); });
        sorted.split_and_write(room, nullptr, length, 0);
      } else {
        sorted.encode(0, length, keys.data());
        sorted.write(sorter.sort({keys.data(), nullptr}, length), length, 0);
      }
    }
  });
}

}  // namespace

void sort_by_rows(const SortProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) { sort_rows<Key>(problem, false); });
}

void sort_by_buckets(const SortProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) { sort_rows<Key>(problem, true); });
}

}  // namespace thops::cpu::THOPS_ISA
