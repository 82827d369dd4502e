#include "core/primitives/key_hash.h"
#include "cuda/selection/plane_selector.cuh"
#include "cuda/selection/search.h"

namespace thops::cuda {
namespace {

// The slice is cut into equal strata, and each gives one pack from a scattered place in it. So
// sorted data is sampled exactly, and periodic data cannot hide.
template <class Key>
__device__ __forceinline__ uint4 sample_pack(const KeyedSlices<Key>& input, SliceOffsets at,
                                             uint32_t stratum_length, uint32_t stratum,
                                             uint32_t sample) {
  constexpr uint32_t kCount = kPerPack<Key>;
  const uint32_t hash =
      hash_key(static_cast<int32_t>(stratum * Sampling::kSeveral + sample), 0x1b873593);
  if (input.plan.stride != 1) {
    // Neighbours along the slice would cost as much as these, and tell less.
    const uint32_t gap = stratum_length / kCount;
    const int64_t first = stratum * stratum_length + scale_hash(hash, gap);
    return gather_pack(input.data + at.input + first * input.plan.stride, gap * input.plan.stride,
                       0, kCount);
  }
  const uint32_t position =
      stratum * stratum_length + scale_hash(hash, stratum_length - 2 * kCount);
  const Segment<Key> segment = input.segment_at(at, position);
  const Key* first = segment.first + (position - segment.begin);
  if (const auto left = static_cast<uint32_t>(segment.end - position); left < 2 * kCount)
    return gather_pack(first, 1, 0, left - 1);
  return __ldg(reinterpret_cast<const uint4*>((reinterpret_cast<uintptr_t>(first) + 15) & ~15ULL));
}

// Each end of a bracket has blocks of its own if `splits_ends`. Several samples leave their
// `estimates`, by search and end.
template <class Key>
__global__ void __launch_bounds__(max_seated_threads(sizeof(Key)))
    bracket_from_sample(const __grid_constant__ SelectTask<Key> task,
                        const __grid_constant__ SeatShape shape,
                        const __grid_constant__ Searches<Key> searches, Sampling sampling,
                        bool splits_ends, WideKey<Key>* estimates, uint32_t* zeroed,
                        int64_t zeroed_count) {
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < zeroed_count;
       i += int64_t{gridDim.x} * blockDim.x) {
    zeroed[i] = 0;
  }
  const SlicePlan& plan = task.input.plan;
  const uint32_t block = (blockIdx.x >> splits_ends) / sampling.samples;
  const uint32_t sample = (blockIdx.x >> splits_ends) - block * sampling.samples;
  const auto targets = static_cast<uint32_t>(searches.targets);
  const uint32_t number = block % targets;
  Seats<Key> seats(plan, shape, block / targets);
  const uint32_t stratum_length = task.input.length() / (sampling.length / kPerPack<Key>);
  seats.load(plan, sampling.length, [&](SliceOffsets at, uint32_t stratum) {
    return sample_pack(task.input, at, stratum_length, stratum, sample);
  });
  const PlaneSelector<Key> selector(seats, task.input.codec, sampling.length);

  const auto length = static_cast<float>(plan.length);
  const auto samples = static_cast<float>(sampling.length);
  const uint32_t nans = task.counts_nans() && task.ignore_nan ? selector.count_nans() : 0;
  const uint32_t likely_nans = nans * uint64_t{task.input.length()} / sampling.length;
  const float share = (task.target(number, likely_nans).rank + 0.5F) / length;
  const float margin = sampling.margin(lesser(share, 1.0F));
  const int last = static_cast<int>(sampling.length) - 1;

  const int64_t id = number * plan.slices + lesser(seats.slice, plan.slices - 1);
  Search<Key>& search = searches.all[id];
  const bool writes = seats.team.rank == 0 && seats.is_real;
  const int first_end = splits_ends ? blockIdx.x % 2 : 0;
#pragma unroll 1
  for (int end = first_end; end <= (splits_ends ? first_end : 1); ++end) {
    int rank = static_cast<int>(share * samples + (end == 0 ? -margin - 1 : margin));
    // Everything below the bracket is kept, so that its low end only serves to place the bins. The
    // high end is sure once the sample alone has enough.
    if (searches.keeps_smaller)
      rank = end == 0 ? greater(rank, 0) : lesser<int64_t>(rank, task.rank);
    const int place = selector.first_place_in(
        selector.template descend<false>(lesser(greater(rank, 0), last)).left);
    if (!writes) continue;
    const Key key = rank < 0      ? kMinKey<Key>
                    : rank > last ? kMaxKey<Key>
                                  : task.input.codec.encode(seats.bits_at(place));
    if (sampling.samples > 1) estimates[(2 * id + end) * sampling.samples + sample] = key;
    if (sample != 0) continue;
    (end == 0 ? search.low : search.high) = key;
    if (end != 0) continue;
    search.nans = 0;
    search.findings[0] = search.findings[1] = {0, 0, 0, UINT32_MAX, 0, 0};
  }
}

// A warp takes each end of a search.
template <class Key>
__global__ void __launch_bounds__(2 * kWarpSize)
    take_median_ends(const WideKey<Key>* estimates, Search<Key>* searches) {
  static_assert(Sampling::kSeveral == kWarpSize);
  const Team warp(ceil_log2(kWarpSize));
  const WideKey<Key> own = estimates[blockIdx.x * blockDim.x + threadIdx.x];
  int rank = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const WideKey<Key> other = __shfl_sync(kAllLanes, own, lane);
    rank += other < own || (other == own && lane < warp.rank);
  }
  Search<Key>& search = searches[blockIdx.x];
  if (rank == kWarpSize / 2 - 1 + warp.number) (warp.number == 0 ? search.low : search.high) = own;
}

}  // namespace

template <class Key>
void find_brackets(Context& context, const SelectTask<Key>& task, const Searches<Key>& searches,
                   Sampling sampling, uint32_t* zeroed, int64_t count) {
  const SeatShape shape = shape_of_seats(context, task.input, sampling.length);
  Grid grid = grid_of(shape, task.input.plan);
  grid.blocks *= searches.targets * sampling.samples;
  const bool splits_ends = 2 * grid.blocks * grid.threads <= resident_threads(context) / 2;
  grid.blocks <<= splits_ends;
  const int64_t all = searches.targets * task.input.plan.slices;
  auto* estimates =
      sampling.samples > 1 ? context.scratch<WideKey<Key>>(2 * all * sampling.samples) : nullptr;
  launch(context, bracket_from_sample<Key>, grid, task, shape, searches, sampling, splits_ends,
         estimates, zeroed, count);
  if (sampling.samples > 1)
    launch(context, take_median_ends<Key>, {all, 2 * kWarpSize}, estimates, searches.all);
}

#define THOPS_INSTANTIATE(Key)                                                                  \
  template void find_brackets(Context&, const SelectTask<Key>&, const Searches<Key>&, Sampling, \
                              uint32_t*, int64_t);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
