#include <algorithm>
#include <atomic>

#include "cpu/mode/count_table.h"
#include "cpu/mode/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A bucket's table then fills L1, unless that takes more buckets than there can be write streams.
constexpr int64_t kBucketKeys = 1024;
constexpr int64_t kMaxBuckets = 1024;
constexpr int64_t kMaxHotSlots = 1024;

template <class Key>
class PartitionCounter {
 public:
  explicit PartitionCounter(const ModeTask<Key>& task)
      : task_(task),
        parts_(task.input.plan.length),
        split_{static_cast<uint32_t>(lesser(ceil_div(parts_.row_length, kBucketKeys), kMaxBuckets)),
               static_cast<uint32_t>(lesser(ceil_pow2(parts_.row_length / 256), kMaxHotSlots))},
        hot_keys_(split_.hot_slots),
        counts_(parts_.count * split_.bins()),
        bucket_starts_(split_.buckets + 1) {}

  Tally<Key> best_of(const Row<Key>& row) {
    sample_hot_keys(row);
    count_bins(row);
    const Tally<Key> hot = best_hot_key();
    if (lay_out_buckets() < hot.count) return hot;
    scatter(row);
    return best_of_buckets(hot);
  }

 private:
  uint32_t* counts_of(int64_t part) const { return counts_.data() + part * split_.bins(); }

  // Calls visit(keys, bins, count) on batches of elements [begin, end) of the row.
  template <class Visit>
  THOPS_INLINE void for_each_binned(const Row<Key>& row, int64_t begin, int64_t end,
                                    Visit visit) const {
    const KeySplit split = split_;
    const Key* hot_keys = hot_keys_.data();
    for_each_key_batch(task_.input.codec, row.bits, begin, end, [&](const Key* keys, int count) {
      alignas(64) uint32_t bins[kKeyBatch];
      // KeySplit::bin, in steps that vectorise.
      alignas(64) Key rivals[kKeyBatch];
      for (int i = 0; i < count; ++i) bins[i] = split.hot_slot(keys[i]);
      for (int i = 0; i < count; ++i) rivals[i] = hot_keys[bins[i]];
      for (int i = 0; i < count; ++i) {
        const uint32_t if_hot = -static_cast<uint32_t>(rivals[i] == keys[i]);
        bins[i] = ((split.buckets + bins[i]) & if_hot) | (split.bucket(keys[i]) & ~if_hot);
      }
      visit(keys, static_cast<const uint32_t*>(bins), count);
    });
  }

  void sample_hot_keys(const Row<Key>& row) {
    std::fill_n(hot_keys_.data(), split_.hot_slots, 0);
    for (uint32_t i = 0; i < split_.samples(); ++i) {
      const Key key = task_.input.codec.encode(row.bits[sample_position(i, row.length)]);
      hot_keys_[split_.hot_slot(key)] = key;
    }
  }

  void count_bins(const Row<Key>& row) {
    parts_.for_each([&](int64_t part, int64_t begin, int64_t end) {
      uint32_t* counts = counts_of(part);
      std::fill_n(counts, split_.bins(), 0);
      for_each_binned(row, begin, end, [&](const Key*, const uint32_t* bins, int count) {
        for_each_address(bins, count,
                         [&](int, uint32_t bin) THOPS_INLINE_LAMBDA { ++counts[bin]; });
      });
    });
  }

  Tally<Key> best_hot_key() const {
    Tally<Key> best;
    for (uint32_t slot = 0; slot < split_.hot_slots; ++slot) {
      uint32_t count = 0;
      for (int64_t part = 0; part < parts_.count; ++part)
        count += counts_of(part)[split_.buckets + slot];
      task_.consider(best, hot_keys_[slot], count);
    }
    return best;
  }

  // Turns each part's bucket counts into write positions, and returns the largest bucket's size.
  uint32_t lay_out_buckets() {
    uint32_t position = 0;
    uint32_t largest = 0;
    for (uint32_t bucket = 0; bucket < split_.buckets; ++bucket) {
      bucket_starts_[bucket] = position;
      for (int64_t part = 0; part < parts_.count; ++part) {
        position += std::exchange(counts_of(part)[bucket], position);
      }
      largest = greater(largest, position - bucket_starts_[bucket]);
    }
    bucket_starts_[split_.buckets] = position;
    return largest;
  }

  void scatter(const Row<Key>& row) {
    // Hot keys go, without a branch, to a spare cache line of their thread's.
    constexpr int64_t kLine = 64 / sizeof(Key);
    const int64_t total = bucket_starts_[split_.buckets];
    scattered_.reserve(row.length + parts_.count * kLine);
    parts_.for_each([&](int64_t part, int64_t begin, int64_t end) {
      const uint32_t buckets = split_.buckets;
      Key* cursors[kMaxBuckets + 1];
      for (uint32_t i = 0; i < buckets; ++i) cursors[i] = scattered_.data() + counts_of(part)[i];
      cursors[buckets] = scattered_.data() + total + part * kLine;
      for_each_binned(row, begin, end, [&](const Key* keys, const uint32_t* bins, int count) {
        Key* targets[kKeyBatch];
        for_each_address(bins, count, [&](int i, uint32_t bin) THOPS_INLINE_LAMBDA {
          Key*& cursor = cursors[lesser(bin, buckets)];
          __builtin_prefetch(cursor + kLine, 1);
          targets[i] = std::exchange(cursor, cursor + (bin < buckets));
        });
        for_each_address(targets, count,
                         [&](int i, Key* target) THOPS_INLINE_LAMBDA { *target = keys[i]; });
      });
    });
  }

  Tally<Key> best_of_buckets(Tally<Key> hot) const {
    const Buffer<Tally<Key>> results(parts_.count);
    std::atomic<uint32_t> next_bucket = 0;
    parts_.for_each([&](int64_t part, int64_t, int64_t) {
      CountTable<Key> table(task_);
      Tally<Key> best = hot;
      for (uint32_t bucket = 0; (bucket = next_bucket++) < split_.buckets;) {
        const Key* keys = scattered_.data() + bucket_starts_[bucket];
        const int64_t size = bucket_starts_[bucket + 1] - bucket_starts_[bucket];
        if (size == 0 || size < best.count) continue;
        // A bucket far above the mean is swollen by repeats, not by more keys.
        const int64_t distinct = lesser(size, parts_.row_length / split_.buckets);
        best = better_tally(best, table.best_of(size, distinct, [&](auto add) {
          for (int64_t i = 0; i < size; i += kKeyBatch) {
            add(keys + i, static_cast<int>(lesser<int64_t>(kKeyBatch, size - i)));
          }
        }));
      }
      results[part] = best;
    });
    for (int64_t part = 0; part < parts_.count; ++part) hot = better_tally(hot, results[part]);
    return hot;
  }

  const ModeTask<Key>& task_;
  RowParts parts_;
  KeySplit split_;
  Buffer<Key> hot_keys_;
  Buffer<uint32_t> counts_;  // by part, then by bin
  Buffer<uint32_t> bucket_starts_;
  Buffer<Key> scattered_;
};

}  // namespace

template <class Key>
void mode_by_partition(const ModeTask<Key>& task) {
  mode_of_rows<PartitionCounter<Key>>(task);
}

template void mode_by_partition(const ModeTask<int32_t>&);
template void mode_by_partition(const ModeTask<int64_t>&);

}  // namespace thops::cpu::THOPS_ISA
