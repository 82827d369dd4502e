#pragma once

#include "core/selection/select.h"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/primitives/team.cuh"

// A radix search for the key at a rank of a long row. Each pass reads the row and histograms the
// next digit of the keys that still match; the last block to finish picks the digit. A search ends
// when the matching keys are all equal, and the passes after that return at once. Nothing is moved,
// so no data can make a pass cost more than a read.
namespace thops::cuda {

inline constexpr int kSearchPassThreads = 512;
// The grid is sized to run as one wave; a second, partly empty one would cost as much as the first.
// A third block would leave a thread 40 registers, too few for the wider keys.
inline constexpr int kSearchBlocksPerMultiprocessor = 2;

// The first digit is long enough that NaN has the last bin to itself.
template <class Key>
inline constexpr int kDigitBits = sizeof(Key) == 1   ? 8
                                  : sizeof(Key) == 2 ? 10
                                  : sizeof(Key) == 4 ? 12
                                                     : 13;
template <class Key>
inline constexpr int kDigitBins = 1 << kDigitBits<Key>;
template <class Key>
inline constexpr int kKeyBits = 8 * sizeof(Key);

// What a pass saw in a chunk, or in a whole row.
template <class Key>
struct Sighting {
  Key low = kMaxKey<Key>;  // of the matching keys
  Key high = kMinKey<Key>;
  uint32_t count = 0;
  uint32_t first = UINT32_MAX;
  Found<Key> above = {kMaxKey<Key>, UINT32_MAX};  // the smallest larger key

  __device__ void see_above(Found<Key> other) {
    if (other.key < above.key || (other.key == above.key && other.index < above.index))
      above = other;
  }

  __device__ static Sighting join(Sighting a, Sighting b) {
    a.see_above(b.above);
    return {lesser(a.low, b.low), greater(a.high, b.high), a.count + b.count,
            lesser(a.first, b.first), a.above};
  }
};

// All zeros at the start.
template <class Key>
struct DigitSearch {
  std::make_unsigned_t<Key> prefix;  // the digits settled so far, as an ordinal; the key once done
  uint32_t rank;                     // among the matching keys
  uint32_t nans;
  uint32_t chunks_read;
  uint16_t settled_bits;
  uint16_t is_done;
};

// Scratch memory for `per_row` searches in each row, numbered row by row.
template <class Key>
struct DigitSearches {
  uint32_t per_row;
  RowChunks chunks;
  DigitSearch<Key>* searches;
  uint32_t* bins;
  Sighting<Key>* sightings;  // by search, then by chunk; those of its last pass once it is done

  DigitSearches(Context& context, const SlicePlan& plan, int64_t per_row)
      : per_row(static_cast<uint32_t>(per_row)),
        chunks(RowChunks::of(
            plan, kSearchBlocksPerMultiprocessor * context.device.multiprocessors / per_row,
            1 << 13)),
        count_(plan.slices * per_row) {
    searches = reinterpret_cast<DigitSearch<Key>*>(context.scratch<char>(count_ * kZeroedBytes));
    bins = reinterpret_cast<uint32_t*>(searches + count_);
    sightings = context.scratch<Sighting<Key>>(count_ * chunks.per_row);
  }

  static constexpr int64_t kZeroedBytes =
      sizeof(DigitSearch<Key>) + kDigitBins<Key> * sizeof(uint32_t);

  // Goal has these device functions; `number` counts a row's searches:
  //   uint32_t rank(number, count of largest keys)
  //   void arrive(slice, number, const DigitSearch&, Sighting of the whole row)
  // and kWantsAbove, which says whether Sighting::above is needed.
  template <class Goal>
  void run(Context& context, const KeyedSlices<Key>& rows, const Goal& goal) const;

 private:
  int64_t count_;
};

template <class Key>
__device__ Sighting<Key> load_sighting(const Sighting<Key>* source) {
  // Past L1, which may hold the line from before another block wrote to it.
  uint32_t words[sizeof(Sighting<Key>) / 4];
#pragma unroll
  for (int i = 0; i < sizeof words / 4; ++i)
    words[i] = __ldcg(reinterpret_cast<const uint32_t*>(source) + i);
  Sighting<Key> sighting;
  memcpy(&sighting, words, sizeof words);
  return sighting;
}

// Run by the last block of a pass: ends the search or settles a digit, and clears the bins.
template <class Key, class Goal>
__device__ void conclude_pass(const DigitSearches<Key>& all, uint32_t id, int shift,
                              const Goal& goal) {
  constexpr int kShare = (kDigitBins<Key> + kSearchPassThreads - 1) / kSearchPassThreads;
  const Team block = Team::whole_block();
  uint32_t* bins = all.bins + int64_t{id} * kDigitBins<Key>;
  DigitSearch<Key> search = all.searches[id];
  search.chunks_read = 0;
  if (search.settled_bits == 0) {
    search.nans = __ldcg(bins + kDigitBins<Key> - 1);
    search.rank = goal.rank(id % all.per_row, search.nans);
  }
  uint32_t counts[kShare];
  uint32_t total = 0;
#pragma unroll
  for (int i = 0; i < kShare; ++i) {
    const int bin = threadIdx.x * kShare + i;
    total += counts[i] = bin < kDigitBins<Key> ? __ldcg(bins + bin) : 0;
  }
  Sighting<Key> row;
  for (uint32_t i = threadIdx.x; i < all.chunks.per_row; i += kSearchPassThreads) {
    row = Sighting<Key>::join(row,
                              load_sighting(all.sightings + int64_t{id} * all.chunks.per_row + i));
  }
  row = block.reduce(row, Sighting<Key>::join);

  if (row.low == row.high) {
    if (threadIdx.x != 0) return;
    search.prefix = key_ordinal(row.low);
    search.is_done = true;
    all.searches[id] = search;
    goal.arrive(id / all.per_row, id % all.per_row, search, row);
    return;
  }
  // Bits that all matching keys share are settled too, which spares small integers in a wide type
  // the passes over their leading zeros.
  const uint64_t lowest = key_ordinal(row.low);
  const int open_bits = lesser(shift, bit_width(lowest ^ key_ordinal(row.high)));
  search.settled_bits = static_cast<uint16_t>(kKeyBits<Key> - open_bits);
  // Unsigned, so that a rank before this thread's bins is past them all.
  uint32_t remaining = search.rank - block.sum_before(total);
#pragma unroll
  for (int i = 0; i < kShare; ++i) {
    const uint32_t bin = threadIdx.x * kShare + i;
    if (remaining < counts[i]) {
      search.prefix |= static_cast<decltype(search.prefix)>(
          open_bits == shift ? uint64_t{bin} << shift : lowest >> open_bits << open_bits);
      search.rank = remaining;
      all.searches[id] = search;
    }
    remaining -= counts[i];
    if (counts[i] != 0) bins[bin] = 0;
  }
}

template <class Key, class Goal>
__global__ void __launch_bounds__(kSearchPassThreads, kSearchBlocksPerMultiprocessor)
    search_pass(const __grid_constant__ KeyedSlices<Key> rows,
                const __grid_constant__ DigitSearches<Key> all, const __grid_constant__ Goal goal) {
  using Ordinal = std::conditional_t<sizeof(Key) == 8, uint64_t, uint32_t>;
  // A row's searches are neighbours in the grid, so that they share each chunk through L2.
  const RowChunk<Key> chunk(rows, all.chunks, blockIdx.x / all.per_row);
  const uint32_t id = chunk.slice * all.per_row + blockIdx.x % all.per_row;
  DigitSearch<Key>& search = all.searches[id];
  if (search.is_done) return;
  const int open_bits = kKeyBits<Key> - search.settled_bits;

  __shared__ uint32_t counts[kDigitBins<Key>];
  for (int i = threadIdx.x; i < kDigitBins<Key>; i += kSearchPassThreads) counts[i] = 0;
  __syncthreads();

  const int shift = greater(open_bits - kDigitBits<Key>, 0);
  const Ordinal prefix = search.prefix;
  const Ordinal width = open_bits == 0 ? 0 : ~Ordinal{0} >> (8 * sizeof(Ordinal) - open_bits);
  const Key bottom = key_at_ordinal<Key>(prefix);
  const Key top = key_at_ordinal<Key>(prefix + width);
  Sighting<Key> seen;
  for_each_element(chunk.bits, chunk.size, [&](Key bits, uint32_t position) {
    const Key key = rows.codec.encode(bits);
    if (key >= bottom && key <= top) {
      atomicAdd(counts + ((Ordinal(key) - Ordinal(bottom)) >> shift), 1);
      seen.low = lesser(seen.low, key);
      seen.high = greater(seen.high, key);
      seen.first = lesser(seen.first, position);
    }
    if (Goal::kWantsAbove && key > top && key <= seen.above.key) seen.see_above({key, position});
  });
  if (seen.first != UINT32_MAX) seen.first += chunk.begin;
  if (seen.above.index != UINT32_MAX) seen.above.index += chunk.begin;
  __syncthreads();

  uint32_t* bins = all.bins + int64_t{id} * kDigitBins<Key>;
  for (int i = threadIdx.x; i < kDigitBins<Key>; i += kSearchPassThreads) {
    seen.count += counts[i];
    if (counts[i] != 0) atomicAdd(bins + i, counts[i]);
  }
  __threadfence();
  seen = Team::whole_block().reduce(seen, Sighting<Key>::join);
  bool is_last = false;
  if (threadIdx.x == 0) {
    all.sightings[int64_t{id} * all.chunks.per_row + chunk.number] = seen;
    __threadfence();
    is_last = atomicAdd(&search.chunks_read, 1) + 1 == all.chunks.per_row;
    __threadfence();
  }
  if (__syncthreads_or(is_last)) conclude_pass(all, id, shift, goal);
}

template <class Key>
template <class Goal>
void DigitSearches<Key>::run(Context& context, const KeyedSlices<Key>& rows,
                             const Goal& goal) const {
  check(cudaMemsetAsync(searches, 0, count_ * kZeroedBytes, context.stream));
  // At worst each digit takes a pass, and one more finds that the matching keys are equal.
  for (int pass = 0; pass <= ceil_div(kKeyBits<Key>, kDigitBits<Key>); ++pass) {
    launch(context, search_pass<Key, Goal>, {count_ * chunks.per_row, kSearchPassThreads}, rows,
           *this, goal);
  }
}

}  // namespace thops::cuda
