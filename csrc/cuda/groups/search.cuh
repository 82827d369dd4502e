#pragma once

#include "cuda/groups/addresses.cuh"
#include "cuda/groups/lists.cuh"

// The steps by which a block searches a part of a group, for a tile of columns. A rank is found a
// digit at a time from the top. Each step reads the rows again, mostly from the cache. Searches lie
// in shared memory if the part is the whole group, and otherwise in global memory.
namespace thops::cuda {

// A key's ordinal. Atomics take no other name for 64 bits.
template <class Key>
using Ordinal = std::conditional_t<sizeof(Key) == 8, unsigned long long, uint32_t>;

template <class Key>
struct Search {
  Ordinal<Key> key;   // as far as its digits are known
  Ordinal<Key> next;  // the smallest above it
  uint32_t rank;      // among the keys that have those digits
  uint32_t ties;      // the number of those
  uint32_t collected;
  uint32_t nans;  // 0 or 1
  uint32_t row;
  uint32_t next_row;
  bool is_found;  // among its candidates

  __device__ static Search fresh(bool finds_mode) {
    constexpr auto kLargest = static_cast<std::make_unsigned_t<Key>>(-1);
    return {finds_mode ? kLargest : Ordinal<Key>{0},
            kLargest,
            0,
            0,
            0,
            0,
            UINT32_MAX,
            UINT32_MAX,
            false};
  }
};

// The keys among which a rank lies, by number and column.
template <class Key>
struct Candidates {
  const Ordinal<Key>* keys;
  uint32_t count;  // in the thread's column
};

template <class Key, int InFlight = 8>
class GroupSearch {
  using Word = Ordinal<Key>;
  static constexpr int kKeyBits = 8 * sizeof(Key);
  static constexpr int kMostAdders = 16;

 public:
  // A thread past the last column repeats that one's work, but writes no result.
  __device__ GroupSearch(const GroupSelectTask<Key>& task, int log_columns, int64_t tile,
                         uint32_t group)
      : task_(task), log_columns_(log_columns), group_(task.rows.extent_of(group)) {
    const int64_t tiles = (task.rows.inners + (1 << log_columns) - 1) >> log_columns;
    const int64_t outer = quotient(tile, tiles);
    const int64_t inner = ((tile - outer * tiles) << log_columns) + column();
    has_column_ = inner < task.rows.inners;
    at_ = task.rows.locate(outer, group, lesser(inner, task.rows.inners - 1));
  }

  __device__ __forceinline__ int column() const { return threadIdx.x & ((1 << log_columns_) - 1); }
  __device__ __forceinline__ int member() const { return threadIdx.x >> log_columns_; }
  __device__ __forceinline__ Extent group() const { return group_; }

  // The thread's whole share of its column. Returns how many of the ordinals are real.
  template <int Count>
  __device__ __forceinline__ int read(Extent part, Word (&keys)[Count]) const {
    const uint32_t members = blockDim.x >> log_columns_;
    const ColumnAddresses column(task_.rows, sizeof(Key), at_.input);
    uint32_t rows[Count];
    read_order(
        task_.rows,
        [&](int i) { return part.begin + lesser(member() + i * members, part.size - 1); }, rows);
    Key bits[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) bits[i] = load_global<Key>(column[rows[i]]);
#pragma unroll
    for (int i = 0; i < Count; ++i) keys[i] = key_ordinal(task_.select.input.codec.encode(bits[i]));
    return has_column_ ? (part.size + members - 1 - member()) / members : 0;
  }

  // Calls visit(ordinals, rows, is_real) for each batch of the thread's share of its column. Those
  // for which is_real(i) is false repeat the part's last, so that no branch lies between the loads
  // and their use.
  template <class Visit>
  __device__ __forceinline__ void for_each_batch(Extent part, Visit visit) const {
    const uint32_t members = blockDim.x >> log_columns_;
    const ColumnAddresses column(task_.rows, sizeof(Key), at_.input);
    const KeyCodec<Key> codec = task_.select.input.codec;
    const auto visit_at = [&](auto place_at, auto is_real) {
      uint32_t rows[InFlight];
      read_order(task_.rows, place_at, rows);
      Key bits[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i) bits[i] = load_global<Key>(column[rows[i]]);
      Word keys[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i) keys[i] = key_ordinal(codec.encode(bits[i]));
      visit(keys, rows, is_real);
    };
    uint32_t first = member();
#pragma unroll 1
    for (; first + (InFlight - 1) * members < part.size; first += InFlight * members)
      visit_at([&](int i) { return part.begin + first + i * members; }, [](int) { return true; });
    if (first >= part.size) return;
    visit_at([&](int i) { return part.begin + lesser(first + i * members, part.size - 1); },
             [&](int i) { return first + i * members < part.size; });
  }

  // Calls visit(ordinal, row, is_real) for each of those.
  template <class Visit>
  __device__ __forceinline__ void for_each(Extent part, Visit visit) const {
    for_each_batch(part, [&](const auto& keys, const auto& rows, auto is_real) {
#pragma unroll
      for (int i = 0; i < InFlight; ++i) visit(keys[i], rows[i], is_real(i));
    });
  }

  // The same for keys that were collected, which have no rows.
  template <class Visit>
  __device__ __forceinline__ void for_each(Candidates<Key> candidates, Visit visit) const {
#pragma unroll 4
    for (uint32_t i = member(); i < candidates.count; i += blockDim.x >> log_columns_)
      visit(candidates.keys[(i << log_columns_) + column()], 0, true);
  }

  // Appends the keys that have the `known` bits to those of their column.
  __device__ __forceinline__ void collect(Extent part, Search<Key>& search, int known,
                                          Word* candidates) const {
    const Word lowest = search.key;
    const Word span = Word{1} << (kKeyBits - known);
    for_each_batch(part, [&](const auto& keys, const auto&, auto is_real) {
      uint32_t count = 0;
#pragma unroll
      for (int i = 0; i < InFlight; ++i) count += is_real(i) && keys[i] - lowest < span;
      if (count == 0) return;
      Word* next = candidates + (atomicAdd(&search.collected, count) << log_columns_) + column();
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        if (is_real(i) && keys[i] - lowest < span) *next = keys[i], next += 1 << log_columns_;
      }
    });
  }

  // Of the `bits` that follow the `known` ones, in a part or in candidates. Counts lie by digit and
  // column. Other keys count as one digit more, which is faster than a branch. Includes barriers.
  template <class Source>
  __device__ __forceinline__ void count_digits(Source source, Search<Key>& search, int known,
                                               int bits, uint32_t* counts) const {
    for (int i = threadIdx.x; i < 1 << (bits + log_columns_); i += blockDim.x) counts[i] = 0;
    __syncthreads();
    const Word lowest = search.key;
    const int shift = kKeyBits - known - bits;
    const uint32_t other = 1U << bits;
    uint32_t own = static_cast<uint32_t>(__cvta_generic_to_shared(counts + column()));
    make_opaque(own);
    const uint32_t pitch = sizeof(uint32_t) << log_columns_;
    Word largest = 0;
    for_each(source, [&](Word key, uint32_t, bool is_real) {
      const auto digit = static_cast<uint32_t>(lesser<Word>((key - lowest) >> shift, other));
      asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(own + (is_real ? digit : other) * pitch));
      largest = greater(largest, key);
    });
    // One NaN decides a rank as well as many do.
    if (largest == key_ordinal(kMaxKey<Key>) && known == 0 && task_.select.counts_nans())
      atomicOr(&search.nans, 1U);
    __syncthreads();
  }

  // Includes barriers, also at the end.
  __device__ __forceinline__ void choose_digit(int64_t target, Search<Key>& search, int known,
                                               int bits, const uint32_t* counts) const {
    __shared__ uint32_t sums[kMostAdders * kWarpSize];
    const int adders = lesser<int>(lesser<int>(blockDim.x >> log_columns_, kMostAdders), 1 << bits);
    const int each = (1 << bits) / adders;
    int digit = member() * each;
    counts += column();
    uint32_t rank =
        known == 0 ? task_.select.target(target, search.nans, group_.size).rank : search.rank;
    uint32_t own = 0;
    if (member() < adders) {
#pragma unroll 4
      for (int i = 0; i < each; ++i) own += counts[(digit + i) << log_columns_];
      sums[threadIdx.x] = own;
    }
    __syncthreads();
    if (member() < adders) {
      // The difference wraps around in those who come after the digit.
      for (int i = 0; i < member(); ++i) rank -= sums[(i << log_columns_) + column()];
      if (rank < own) {
        for (; rank >= (own = counts[digit << log_columns_]); ++digit) rank -= own;
        search.key |= Word(digit) << (kKeyBits - known - bits);
        search.rank = rank;
        search.ties = own;
      }
    }
    __syncthreads();
  }

  // Finds the first row that has the `known` bits, and the next key. Unless all are known, only one
  // row has them. Returns the key, in the thread that met it.
  __device__ __forceinline__ bool locate(Extent part, Search<Key>& search, int known,
                                         Word& found) const {
    const Word lowest = search.key;
    const Word highest = lowest | ((Word{1} << (kKeyBits - known)) - 1);
    Word next = ~Word{0};
    uint32_t first = UINT32_MAX;
    for_each(part, [&](Word key, uint32_t row, bool) {
      if (key > highest) next = lesser(next, key);
      if (key >= lowest && key <= highest) first = lesser(first, row), found = key;
    });
    if (next < search.next) atomicMin(&search.next, next);
    if (first < search.row) atomicMin(&search.row, first);
    return first != UINT32_MAX;
  }

  __device__ __forceinline__ bool needs_next_row() const {
    return task_.select.quantiles.next_indices != nullptr;
  }

  __device__ __forceinline__ void locate_next(Extent part, Search<Key>& search) const {
    const Word next = search.next;
    uint32_t first = UINT32_MAX;
    for_each(part, [&](Word key, uint32_t row, bool) {
      first = key == next ? lesser(first, row) : first;
    });
    if (first < search.next_row) atomicMin(&search.next_row, first);
  }

  __device__ __forceinline__ void write(int64_t number, const Search<Key>& search) const {
    if (!has_column_ || member() != 0) return;
    const Target target = task_.select.target(number, search.nans, group_.size);
    const Found<Key> found{key_at_ordinal<Key>(search.key), search.row};
    const bool has_next = target.weight > 0 && search.rank + 1 == search.ties;
    task_.select.write(
        at_, number, target, found,
        has_next ? Found<Key>{key_at_ordinal<Key>(search.next), search.next_row} : found);
  }

 private:
  const GroupSelectTask<Key>& task_;
  int log_columns_;
  Extent group_;
  SliceOffsets at_;
  bool has_column_;
};

}  // namespace thops::cuda
