// Large windows. A tile is sorted once, and a window is then a mask over the places in that order.
// It is the intersection of a mask for its row and one for its column, so a population count takes
// a result 32 places on. No step depends on what the data look like.
#include "cuda/filters/mask_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

// The places that the order does not tell apart by their bits.
struct LossyPlaces {
  int negatives;
  int zeros;
  int nans;
  int minus_zeros;
};

// Includes barriers.
template <class Key, int Threads>
__device__ __forceinline__ LossyPlaces count_lossy(const MaskPlan& plan,
                                                   const WindowCodec<Key>& codec, const Key* cells,
                                                   bool has_read_lossy) {
  __shared__ LossyPlaces shared;
  if (threadIdx.x == 0) shared = {};
  if (!__syncthreads_or(has_read_lossy)) return {};
  LossyPlaces own{};
  for (int cell = threadIdx.x; cell < plan.cells; cell += Threads) {
    const Key bits = cells[spaced(cell)];
    const Key key = codec.encode(bits);
    own.negatives += key < 0;
    own.zeros += key == 0;
    own.nans += key == kMaxKey<Key>;
    own.minus_zeros += bits == kMinKey<Key>;
  }
  atomicAdd(&shared.negatives, own.negatives);
  atomicAdd(&shared.zeros, own.zeros);
  atomicAdd(&shared.nans, own.nans);
  atomicAdd(&shared.minus_zeros, own.minus_zeros);
  __syncthreads();
  return shared;
}

// Leaves the place of each result that exists. The steps share one copy of the search's code.
template <int Threads>
__device__ __forceinline__ void find_places(const WindowMasks<Threads>& masks,
                                            const WindowRank& rule, const LossyPlaces& lossy,
                                            int cells, uint32_t existing,
                                            int (&places)[kMaskResults]) {
  enum Step { kCountNans, kFindNumbers, kFindFirstZeros, kFindFirstNans, kDone };
  const int first_nan = cells - lossy.nans;
  const int count = static_cast<int>(rule.count);
  uint32_t nans = 0;  // the results that are
#pragma unroll
  for (int& place : places) place = count;
#pragma unroll 1
  for (int step = kCountNans; step != kDone; ++step) {
    if (step == kFindFirstZeros ? lossy.minus_zeros == 0 : step != kFindNumbers && lossy.nans == 0)
      continue;
    int ranks[kMaskResults];
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      // Until the numbers are found, `places` has how many of them each window holds.
      if (step == kFindNumbers) nans |= uint32_t{rule.gives_nan(count - places[i])} << i;
      const bool is_nan = (nans >> i & 1) != 0;
      const bool is_zero = static_cast<uint32_t>(places[i] - lossy.negatives) < lossy.zeros;
      ranks[i] = kNotSought;
      if (step == kCountNans) ranks[i] = count;
      if (step == kFindNumbers && !is_nan) ranks[i] = rule.rank_among<int>(places[i]);
      if (step == kFindFirstZeros && !is_nan && is_zero) ranks[i] = 0;
      if (step == kFindFirstNans && is_nan) ranks[i] = 0;
      if ((existing >> i & 1) == 0) ranks[i] = kNotSought;
    }
    const int begin =
        step == kFindNumbers ? 0 : (step == kFindFirstZeros ? lossy.negatives : first_nan);
    masks.search(begin, cells, ranks);
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      if (ranks[i] != kNotSought) places[i] = ranks[i] < 0 ? ~ranks[i] : ranks[i];
    }
  }
}

template <class Key, int Threads>
__global__ void __launch_bounds__(Threads, kMaxBlockThreads / Threads)
    select_by_masks(const __grid_constant__ MaskImages<Key> images,
                    const __grid_constant__ MaskPlan plan) {
  const MaskTile<Key, Threads> tile(images, plan);
  SharedArena arena;
  Key* cells = arena.take<Key>(spaced(Threads * kCellsPerThread));
  uint16_t* indices = arena.take<uint16_t>(Threads * kCellsPerThread);
  bool is_lossy = false;
  tile.for_each_pixel([&](int index, Key bits) {
    cells[spaced(index)] = bits;
    is_lossy |= images.codec.is_lossy(bits);
  });
  const LossyPlaces lossy =
      count_lossy<Key, Threads>(plan, images.codec, cells, is_lossy && images.codec.is_floating());
  // Equal keys stay in row-major order.
  sort_cells<Threads>(
      plan.cells, images.ordinal_bits(),
      [&](int index) { return images.ordinal_of(cells[spaced(index)]); }, indices);

#pragma unroll 1
  for (int first = 0; first < tile.runs(); first += Threads) {
    const WindowMasks<Threads> masks(plan, indices, arena.take<uint4>(0), first + threadIdx.x);
    const uint32_t existing = tile.existing(masks);
    int places[kMaskResults];
    find_places(masks, images.rule, lossy, plan.cells, existing, places);
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      if ((existing >> i & 1) == 0) continue;
      const Key bits = cells[spaced(indices[places[i]])];
      const int64_t offset = tile.output_offset(masks, i);
      images.with_element([&](auto type) {
        auto element = static_cast<decltype(type)>(bits >> 8 * (sizeof(Key) - sizeof type));
        if constexpr (sizeof type == 1) element = images.codec.canonical(element);
        static_cast<decltype(type)*>(images.output)[offset] = element;
      });
    }
  }
}

}  // namespace

void rank_by_masks(Context& context, const RankProblem& problem, const MaskPlan& plan) {
  with_mask_kernel<kFewestMaskThreads>(problem.dtype, plan, [&](auto key, auto threads) {
    using Key = decltype(key);
    launch(context, select_by_masks<Key, decltype(threads)::value>,
           {plan.blocks, plan.threads, plan.shared_bytes}, MaskImages<Key>(problem, nullptr), plan);
  });
}

}  // namespace thops::cuda
