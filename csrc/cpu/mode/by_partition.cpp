// A sample of a long slice gives splitters, and the keys between two of them are a bucket. Each
// chunk of the slice is cut into one piece per bucket, and each bucket is then collected and
// sorted, all in cache. A key frequent enough to swell a bucket is almost surely a splitter, and
// only counted.
#include <algorithm>
#include <atomic>

#include "cpu/mode/run_finder.h"
#include "cpu/mode/strategies.h"
#include "cpu/primitives/vector_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kChunkLength = 1 << 15;
constexpr int64_t kBucketLength = 1 << 16;
// With more, the pieces would be shorter than a few cache lines.
constexpr int64_t kMaxBuckets = 512;
constexpr int64_t kSamplesPerBucket = 16;

template <class Key>
class PartitionCounter {
 public:
  explicit PartitionCounter(const ModeTask<Key>& task)
      : task_(task),
        parts_(task.input.plan.length),
        chunks_(round_up(ceil_div(parts_.row_length, kChunkLength), parts_.count)),
        buckets_(lesser(ceil_pow2(greater(parts_.row_length / kBucketLength, 4 * parts_.count)),
                        kMaxBuckets)),
        splitters_(buckets_ * kSamplesPerBucket),
        copies_(parts_.count * buckets_),
        piece_starts_(chunks_ * (buckets_ + 1)),
        pieces_(parts_.row_length) {}

  Tally<Key> best_of(const Row<Key>& row) {
    choose_splitters(row);
    parts_.for_each([&](int64_t part, int64_t, int64_t) { cut_chunks(row, part); });
    Tally<Key> best;
    for (int64_t i = 0; i < splitter_count_; ++i) {
      uint32_t count = 0;
      for (int64_t part = 0; part < parts_.count; ++part) count += copies_[part * buckets_ + i];
      task_.consider(best, splitters_[i], count);
    }

    const Buffer<Tally<Key>> results(parts_.count);
    std::atomic<int64_t> next_bucket = 0;
    parts_.for_each([&](int64_t part, int64_t, int64_t) {
      Tally<Key> own = best;
      Buffer<Key> keys;
      for (int64_t bucket = 0; (bucket = next_bucket++) <= splitter_count_;)
        search_bucket(bucket, keys, own);
      results[part] = own;
    });
    for (int64_t part = 0; part < parts_.count; ++part) best = better_tally(best, results[part]);
    return best;
  }

 private:
  int64_t chunk_start(int64_t chunk) const { return chunk * parts_.row_length / chunks_; }
  uint32_t* piece_starts(int64_t chunk) const {
    return piece_starts_.data() + chunk * (buckets_ + 1);
  }

  void choose_splitters(const Row<Key>& row) {
    Key* keys = splitters_.data();
    const int64_t samples = buckets_ * kSamplesPerBucket;
    for (uint32_t i = 0; i < samples; ++i)
      keys[i] = task_.input.codec.encode(row.bits[sample_position(i, row.length)]);
    sort_vectors(keys, samples / kLanes<Key>);
    // The most frequent key of the sample is one too, as its count lets most buckets be skipped.
    int64_t reach = 0;
    int64_t frequent = 0;
    for (int64_t i = 0; i + reach < samples; ++i) {
      for (; i + reach < samples && keys[i] == keys[i + reach] && !task_.ignores(keys[i]); ++reach)
        frequent = i;
    }
    const int64_t nearest =
        std::clamp<int64_t>(ceil_div(frequent, kSamplesPerBucket), 1, buckets_ - 1);
    keys[nearest * kSamplesPerBucket] = keys[frequent];
    for (int64_t i = 1; i < buckets_; ++i) keys[i - 1] = keys[i * kSamplesPerBucket];
    splitter_count_ = std::unique(keys, keys + buckets_ - 1) - keys;
  }

  void cut_chunks(const Row<Key>& row, int64_t part) const {
    uint32_t* copies = copies_.data() + part * buckets_;
    std::fill_n(copies, splitter_count_, 0);
    const int64_t room = room_to_partition(ceil_div(row.length, chunks_));
    const Buffer<Key> keys(2 * room);
    const int64_t share = chunks_ / parts_.count;
    for (int64_t chunk = part * share; chunk < (part + 1) * share; ++chunk) {
      const int64_t start = chunk_start(chunk);
      const int64_t count = chunk_start(chunk + 1) - start;
      encode_wide(task_.input.codec, row.bits + start, count, keys.data());
      uint32_t* starts = piece_starts(chunk);
      starts[0] = static_cast<uint32_t>(start);
      cut(keys.data(), keys.data() + room, count, 0, splitter_count_, starts, copies);
    }
  }

  // The keys belong to the buckets from `first` to `last`. Their pieces are stored in that order.
  void cut(Key* keys, Key* spare, int64_t count, int64_t first, int64_t last, uint32_t* starts,
           uint32_t* copies) const {
    while (first < last) {
      const int64_t middle = (first + last) / 2;
      const Sides sides = partition(keys, spare, count, splitters_[middle]);
      copies[middle] += count - sides.smaller - sides.larger;
      cut(keys, spare + sides.larger, sides.smaller, first, middle, starts, copies);
      std::swap(keys, spare);
      count = sides.larger;
      first = middle + 1;
    }
    std::copy_n(keys, count, pieces_.data() + starts[first]);
    starts[first + 1] = starts[first] + count;
  }

  void search_bucket(int64_t bucket, Buffer<Key>& keys, Tally<Key>& best) const {
    int64_t count = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk)
      count += piece_starts(chunk)[bucket + 1] - piece_starts(chunk)[bucket];
    if (count < best.count) return;
    const int64_t room = room_to_partition(count);
    keys.reserve(2 * room);
    Key* end = keys.data();
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const uint32_t* starts = piece_starts(chunk) + bucket;
      end = std::copy(pieces_.data() + starts[0], pieces_.data() + starts[1], end);
    }
    find_longest_run(keys.data(), keys.data() + room, count, ignored_key(task_), best);
  }

  const ModeTask<Key>& task_;
  RowParts parts_;
  int64_t chunks_;
  int64_t buckets_;  // at most; equal splitters leave fewer
  int64_t splitter_count_ = 0;
  Buffer<Key> splitters_;
  Buffer<uint32_t> copies_;        // of each splitter, by part
  Buffer<uint32_t> piece_starts_;  // by chunk, then by bucket
  Buffer<Key> pieces_;
};

}  // namespace

template <class Key>
void mode_by_partition(const ModeTask<Key>& task) {
  mode_of_rows<PartitionCounter<Key>>(task);
}

template void mode_by_partition(const ModeTask<int32_t>&);
template void mode_by_partition(const ModeTask<int64_t>&);

}  // namespace thops::cpu::THOPS_ISA
