// Windows of any size. A window lacks only so many of the pixels under all of a tile's windows, so
// its result lies within so many places of the same rank among those. That *bracket* is found by
// counting digits, and it alone is sorted and searched as in rank_by_masks.cu. The pixels that
// every window has share one cell of the plan.
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_scan.cuh>

#include "cuda/filters/mask_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;

// The ordinals that start with `prefix`, among which an end of the bracket lies.
template <class Ordinal>
struct BracketEnd {
  Ordinal prefix;
  int before;  // pixels with smaller ordinals
  int count;
};

// A bracket that is `exact` leaves out the pixels that equal its ends, of which there may be any
// number. A result that is not among the others is then one of the ends.
template <class Ordinal>
struct Bracket {
  Ordinal low;
  Ordinal high;
  bool is_exact;

  __device__ bool is_above(Ordinal ordinal) const {
    return is_exact ? ordinal <= low : ordinal < low;
  }
  __device__ bool is_below(Ordinal ordinal) const {
    return is_exact ? ordinal >= high : ordinal > high;
  }
};

template <class Key, int Threads>
class BracketedTile : public MaskTile<Key, Threads> {
 public:
  using Ordinal = std::make_unsigned_t<Key>;

  struct Shared {
    BracketEnd<Ordinal> ends[2];
    int nans;
    int kept;
    typename cub::BlockScan<uint32_t, Threads, cub::BLOCK_SCAN_WARP_SCANS>::TempStorage scan;
    typename cub::WarpScan<int>::TempStorage warp_scans[2];
  };

  __device__ __forceinline__ BracketedTile(const MaskImages<Key>& images, const MaskPlan& plan,
                                           Shared& shared, SharedArena& arena)
      : MaskTile<Key, Threads>(images, plan),
        images_(images),
        plan_(plan),
        shared_(shared),
        ordinals_(arena.take<Ordinal>(spaced(kCapacity))),
        cells_(arena.take<uint16_t>(kCapacity)),
        ranks_(arena.take<int>(results())),
        counts_(arena.take<uint32_t>(0)),
        indices_(arena.take<uint16_t>(kCapacity)),
        tables_(arena.take<uint4>(0)) {}

  __device__ __forceinline__ void filter() {
    find_bracket();
    for (int i = threadIdx.x; i < results(); i += Threads) ranks_[i] = images_.rule.full_rank();
      // The steps share one copy of the code.
#pragma unroll 1
    for (int step = shared_.nans != 0 ? kCountNans : kKeep; step <= kKeep; ++step) take(step);
    sort_kept();
#pragma unroll 1
    for (int first = 0; first < this->runs(); first += Threads) write_results(first + threadIdx.x);
  }

 private:
  static constexpr int kCapacity = Threads * kCellsPerThread;
  enum Step { kCountNans, kKeep };

  __device__ __forceinline__ int results() const {
    return plan_.outputs[kZ] * plan_.outputs[kY] * plan_.outputs[kX];
  }

  __device__ __forceinline__ bool is_ignored(Key bits) const {
    return images_.rule.ignores_nan && images_.codec.is_nan(images_.codec.encode(bits));
  }

  __device__ __forceinline__ void clear_counts(int count) const {
    for (int i = threadIdx.x; i < count; i += Threads) counts_[i] = 0;
    __syncthreads();
  }

  __device__ __forceinline__ void find_bracket() {
    if (threadIdx.x == 0) shared_.ends[0] = shared_.ends[1] = {}, shared_.nans = shared_.kept = 0;
    const int top = (images_.ordinal_bits() - 1) / kDigitBits * kDigitBits;
#pragma unroll 1
    for (int shift = top;; shift -= kDigitBits) {
      clear_counts(2 * kDigits);
      const Ordinal prefixes[2] = {shared_.ends[0].prefix, shared_.ends[1].prefix};
      this->for_each_pixel([&](int, Key bits) {
        const Ordinal start = images_.ordinal_of(bits) >> shift;
        const bool is_low = start / kDigits == prefixes[0];
        if (is_low || start / kDigits == prefixes[1])
          atomicAdd(counts_ + (is_low ? 0 : kDigits) + start % kDigits, 1);
        if (shift == top && is_ignored(bits)) atomicAdd(&shared_.nans, 1);
        has_minus_zero_ |= bits == kMinKey<Key>;
      });
      __syncthreads();
      if (const int end = threadIdx.x / kWarpSize; end < 2)
        narrow(end, counts_ + (end == 0 || prefixes[0] == prefixes[1] ? 0 : kDigits));
      has_minus_zero_ = __syncthreads_or(has_minus_zero_);
      const auto& [low, high] = shared_.ends;
      const bool fits = high.before + high.count - low.before <= kCapacity;
      bracket_ = {low.prefix << shift, ((high.prefix + 1) << shift) - 1, shift == 0};
      if (fits || shift == 0) return;
    }
  }

  // A warp finds the next digit of one end.
  __device__ __forceinline__ void narrow(int which, const uint32_t* counts) const {
    constexpr int kOwn = kDigits / kWarpSize;
    const int lacking = plan_.pixels - static_cast<int>(images_.rule.count);
    const int fewest_numbers = max(plan_.pixels - shared_.nans - lacking, 1);
    const int rank = images_.rule.template rank_among<int>(fewest_numbers) + which * lacking;
    const BracketEnd<Ordinal> end = shared_.ends[which];
    const int first = threadIdx.x % kWarpSize * kOwn;
    int before = 0;
#pragma unroll
    for (int digit = first; digit < first + kOwn; ++digit) before += counts[digit];
    cub::WarpScan<int>(shared_.warp_scans[which]).ExclusiveSum(before, before);
    before += end.before;
    __syncwarp();
#pragma unroll
    for (int digit = first; digit < first + kOwn; ++digit) {
      const int count = counts[digit];
      if (before <= rank && rank < before + count)
        shared_.ends[which] = {end.prefix * kDigits + digit, before, count};
      before += count;
    }
  }

  __device__ __forceinline__ int cell_of(uint32_t pixel) const {
    int at[kAxes];
#pragma unroll
    for (int a = kX; a >= kZ; --a) {
      const int inside = a == kZ ? pixel : plan_.reaches[a].split(pixel);
      const int merged = plan_.reaches[a].value() - plan_.extents[a].value();
      at[a] = max(min(inside, plan_.outputs[a] - 1), inside - merged);
    }
    return (at[kZ] * plan_.extents[kY].value() + at[kY]) * plan_.extents[kX].value() + at[kX];
  }

  // Counts each window's NaNs, or else its pixels below the bracket, and keeps those inside it.
  __device__ __forceinline__ void take(int step) const {
    clear_counts(plan_.cells);
    this->for_each_pixel([&](int pixel, Key bits) {
      const Ordinal ordinal = images_.ordinal_of(bits);
      const int cell = cell_of(pixel);
      if (step == kCountNans ? is_ignored(bits) : bracket_.is_above(ordinal)) {
        atomicAdd(counts_ + cell, 1);
      } else if (step == kKeep && !bracket_.is_below(ordinal)) {
        const int index = atomicAdd(&shared_.kept, 1);
        ordinals_[spaced(index)] = ordinal - bracket_.low;
        cells_[index] = cell;
      }
    });
    __syncthreads();
    accumulate_counts();
#pragma unroll 1
    for (int result = threadIdx.x; result < results(); result += Threads) {
      const int count = count_in_window(result);
      const int numbers = max(static_cast<int>(images_.rule.count) - count, 1);
      ranks_[result] = step == kCountNans ? images_.rule.template rank_among<int>(numbers)
                                          : ranks_[result] - count;
    }
    __syncthreads();
  }

  __device__ __forceinline__ int pitch(int axis) const {
    return axis == kX ? 1
                      : plan_.extents[kX].value() * (axis == kY ? 1 : plan_.extents[kY].value());
  }

  // Running sums with the pitch of each axis. They run on past its ends, which differences cancel.
  __device__ __forceinline__ void accumulate_counts() const {
    const int each = (plan_.cells + Threads - 1) / Threads | 1;
    const int begin = threadIdx.x * each;
    const int end = min(begin + each, plan_.cells);
    uint32_t sum = 0;
    for (int i = begin; i < end; ++i) sum += counts_[i];
    cub::BlockScan<uint32_t, Threads, cub::BLOCK_SCAN_WARP_SCANS>(shared_.scan)
        .ExclusiveSum(sum, sum);
    for (int i = begin; i < end; ++i) counts_[i] = sum += counts_[i];
    __syncthreads();
#pragma unroll
    for (const int step : {pitch(kY), pitch(kZ)}) {
      for (int first = threadIdx.x; first < min(step, plan_.cells - step); first += Threads) {
        sum = 0;
        for (int i = first; i < plan_.cells; i += step) counts_[i] = sum += counts_[i];
      }
      __syncthreads();
    }
  }

  __device__ __forceinline__ int count_in_window(int result) const {
    int sides[kAxes];
    int corner = 0;
#pragma unroll
    for (int a = kX; a >= kZ; --a) {
      sides[a] = (plan_.extents[a].value() - plan_.outputs[a] + 1) * pitch(a);
      corner += (result % plan_.outputs[a] - 1) * pitch(a);
      result /= plan_.outputs[a];
    }
    const auto up_to = [&](int cell) { return cell < 0 ? 0 : counts_[cell]; };
    const auto row = [&](int cell) { return up_to(cell + sides[kX]) - up_to(cell); };
    const auto plane = [&](int cell) { return row(cell + sides[kY]) - row(cell); };
    return plane(corner + sides[kZ]) - plane(corner);
  }

  __device__ __forceinline__ void sort_kept() const {
    const int kept = shared_.kept;
    if (kept == 0) return;
    sort_cells<Threads>(
        kept, 64 - __clzll(bracket_.high - bracket_.low),
        [&](int index) { return ordinals_[spaced(index)]; }, indices_);
    __syncthreads();
    uint16_t sorted[kCellsPerThread];
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i)
      sorted[i] = cells_[min(indices_[threadIdx.x + i * Threads], kept - 1)];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i) cells_[threadIdx.x + i * Threads] = sorted[i];
  }

  __device__ __forceinline__ void write_results(int run) const {
    const WindowMasks<Threads> masks(plan_, cells_, tables_, run);
    const uint32_t existing = this->existing(masks);
    int ranks[kMaskResults];
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      int at[kAxes];
      masks.locate(i, at);
      const int result = (at[kZ] * plan_.outputs[kY] + at[kY]) * plan_.outputs[kX] + at[kX];
      const bool is_sought = (existing >> i & 1) != 0 && ranks_[result] >= 0;
      ranks[i] = is_sought ? min(ranks_[result], kCapacity) : kNotSought;
    }
    masks.search(0, shared_.kept, ranks);
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      if ((existing >> i & 1) == 0) continue;
      Ordinal ordinal = ranks[i] >= 0 ? bracket_.high : bracket_.low;
      if (ranks[i] < 0 && ranks[i] != kNotSought) ordinal += ordinals_[spaced(indices_[~ranks[i]])];
      write(this->output_offset(masks, i), ordinal);
    }
  }

  __device__ __forceinline__ void write(int64_t offset, Ordinal ordinal) const {
    const WindowCodec<Key>& codec = images_.codec;
    const Key key = key_at_ordinal<Key>(ordinal << codec.unused_bits());
    images_.with_element([&](auto type) {
      using Element = decltype(type);
      Element& result = static_cast<Element*>(images_.output)[offset];
      if (sizeof type > 1 && codec.is_floating()) {
        const bool is_nan = ordinal == ~Ordinal{0} >> codec.unused_bits();
        bool ignored = false;
        if (images_.rule.ignores_nan ? is_nan : codec.is_nan(codec.key_of(result, ignored))) return;
        if (key == 0 && has_minus_zero_) *images_.needs_restoring = 1;
      }
      result = codec.is_bool() ? ordinal : codec.template element_of<Element>(key);
    });
  }

  const MaskImages<Key>& images_;
  const MaskPlan& plan_;
  Shared& shared_;
  Ordinal* ordinals_;  // of the pixels that are kept, less the bracket's low end
  uint16_t* cells_;    // of those
  int* ranks_;
  uint32_t* counts_;  // in the memory of the next two
  uint16_t* indices_;
  uint4* tables_;
  Bracket<Ordinal> bracket_;
  bool has_minus_zero_ = false;
};

template <class Key, int Threads>
__global__ void __launch_bounds__(Threads, kMaxBlockThreads / Threads)
    select_in_brackets(const __grid_constant__ MaskImages<Key> images,
                       const __grid_constant__ MaskPlan plan) {
  __shared__ typename BracketedTile<Key, Threads>::Shared shared;
  SharedArena arena;
  BracketedTile<Key, Threads>(images, plan, shared, arena).filter();
}

}  // namespace

void rank_by_brackets(Context& context, const RankProblem& problem, const MaskPlan& plan,
                      int* needs_restoring) {
  with_mask_kernel<kFewestBracketThreads>(problem.dtype, plan, [&](auto key, auto threads) {
    using Key = decltype(key);
    launch(context, select_in_brackets<Key, decltype(threads)::value>,
           {plan.blocks, plan.threads, plan.shared_bytes},
           MaskImages<Key>(problem, needs_restoring), plan);
  });
}

}  // namespace thops::cuda
