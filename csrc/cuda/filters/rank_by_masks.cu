// Large windows. A tile is sorted once, and a window is then a mask over the places in that order.
// It is the intersection of a mask for its row and one for its column, so a population count takes
// a result 32 places on. No step depends on what the data look like.
#include <cub/block/block_radix_sort.cuh>

#include "core/base/unroll.h"
#include "cuda/filters/key_tile.cuh"
#include "cuda/filters/mask_plan.h"
#include "cuda/filters/strategies.h"
#include "cuda/filters/window_masks.cuh"

namespace thops::cuda {
namespace {

constexpr int kDigitBits = 4;
constexpr int kSortBytes = 68;  // for each thread

template <int Threads>
using TileSort = cub::BlockRadixSort<uint32_t, Threads, kCellsPerThread, cub::NullType, kDigitBits>;

// One spare cell after every 32 lets threads read their runs of cells without bank conflicts.
__device__ __forceinline__ int spaced(uint32_t cell) {
  return cell + cell / kWarpSize;
}

// The places that the order does not tell apart by their bits.
struct LossyPlaces {
  int negatives;
  int zeros;
  int nans;
  int minus_zeros;
};

// Each cell gets an element's bits, at its top.
template <class Element, class Key, int Threads>
__device__ __forceinline__ void load_cells(const MaskPlan& plan, const Element* image,
                                           const int (&origin)[kAxes], Key constant, Key* cells) {
  constexpr int kInFlight = 8;
  const Stencil& stencil = plan.stencil;
#pragma unroll 1
  for (int first = threadIdx.x; first < Threads * kCellsPerThread; first += kInFlight * Threads) {
    Element loaded[kInFlight];
    bool is_constant[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t rest = min(first + i * Threads, plan.cells - 1);
      int64_t offset = 0;
      int outside = 0;
#pragma unroll
      for (int a = kX; a >= kZ; --a) {
        const Axis& axis = stencil.axes[a];
        const int position =
            min(origin[a] + static_cast<int>(a == kZ ? rest : plan.extents[a].split(rest)),
                plan.borders[a].size + axis.window - 2) -
            axis.before;
        const int source =
            plan.is_near ? plan.borders[a].source(position) : stencil.source(a, position);
        offset += static_cast<uint32_t>(source) * axis.stride;
        outside |= source;
      }
      is_constant[i] = outside < 0;
      loaded[i] = is_constant[i] ? 0 : __ldg(image + offset);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const auto bits =
          static_cast<Key>(static_cast<Key>(loaded[i]) << 8 * (sizeof(Key) - sizeof(Element)));
      cells[spaced(first + i * Threads)] = is_constant[i] ? constant : bits;
    }
  }
}

// Sorts 16 bits of the keys at a time, in one word with the cell's index. The sort is stable, so
// equal keys stay in row-major order, and the cells past the tile's stay last.
template <class Key, int Threads>
__device__ __forceinline__ void sort_cells(const MaskPlan& plan, const WindowCodec<Key>& codec,
                                           const Key* cells, void* memory) {
  uint32_t words[kCellsPerThread];
#pragma unroll
  for (int i = 0; i < kCellsPerThread; ++i) words[i] = threadIdx.x * kCellsPerThread + i;
  constexpr int kKeyBits = 8 * sizeof(Key);
#pragma unroll 1
  for (int low = codec.unused_bits() / 16 * 16; low < kKeyBits; low += 16) {
#pragma unroll
    for (uint32_t& word : words) {
      const uint32_t index = word & 0xffff;
      Key bits = cells[spaced(index)];
      if (codec.is_bool()) bits = bits != 0 ? kMaxKey<Key> : 0;
      const auto part = static_cast<uint32_t>(key_ordinal(codec.encode(bits)) >> low);
      word = (index < plan.cells ? part : ~0U) << 16 | index;
    }
    TileSort<Threads>(*static_cast<typename TileSort<Threads>::TempStorage*>(memory))
        .Sort(words, 16 + codec.unused_bits() % 16);
    __syncthreads();
  }
  uint32_t pairs[kCellsPerThread / 2];
#pragma unroll
  for (int i = 0; i < kCellsPerThread / 2; ++i)
    pairs[i] = __byte_perm(words[2 * i], words[2 * i + 1], 0x5410);
  auto* own = static_cast<uint4*>(memory) + 2 * threadIdx.x;
  own[0] = {pairs[0], pairs[1], pairs[2], pairs[3]};
  own[1] = {pairs[4], pairs[5], pairs[6], pairs[7]};
}

// Includes barriers.
template <class Key, int Threads>
__device__ __forceinline__ LossyPlaces count_lossy(const MaskPlan& plan,
                                                   const WindowCodec<Key>& codec,
                                                   const Key* cells) {
  __shared__ LossyPlaces shared;
  if (threadIdx.x == 0) shared = {};
  bool is_lossy = false;
  if (codec.is_floating()) {
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i)
      is_lossy |= codec.is_lossy(cells[spaced(threadIdx.x + i * Threads)]);
  }
  if (!__syncthreads_or(is_lossy)) return {};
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
    select_by_masks(const __grid_constant__ KeyImages<Key> images,
                    const __grid_constant__ MaskPlan plan, WindowRank rule, Key constant) {
  static_assert(sizeof(typename TileSort<Threads>::TempStorage) <= kSortBytes * Threads);
  const Stencil& stencil = plan.stencil;
  uint32_t rest = blockIdx.x;
  int origin[kAxes];
#pragma unroll
  for (int a = kX; a >= kZ; --a) origin[a] = plan.tiles[a].split(rest) * plan.outputs[a];
  const Offsets image = stencil.images.locate(rest);

  SharedArena arena;
  Key* cells = arena.take<Key>(spaced(Threads * kCellsPerThread));
  uint16_t* indices = arena.take<uint16_t>(Threads * kCellsPerThread);
  images.with_element([&](auto type) {
    using Element = decltype(type);
    load_cells<Element, Key, Threads>(plan, static_cast<const Element*>(images.input) + image.input,
                                      origin, constant, cells);
  });
  const LossyPlaces lossy = count_lossy<Key, Threads>(plan, images.codec, cells);
  sort_cells<Key, Threads>(plan, images.codec, cells, indices);

  const int runs = plan.grid[kZ] * plan.row_runs.value() * plan.column_runs.value();
#pragma unroll 1
  for (int first = 0; first < runs; first += Threads) {
    const WindowMasks<Threads> masks(plan, indices, arena.take<uint4>(0), first + threadIdx.x);
    const auto locate = [&](int i, int(&at)[kAxes]) {
      bool exists = masks.locate(i, at);
#pragma unroll
      for (int a = 0; a < kAxes; ++a) exists &= (at[a] += origin[a]) < plan.borders[a].size;
      return exists;
    };
    int at[kAxes];
    uint32_t existing = 0;
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) existing |= uint32_t{locate(i, at)} << i;
    int places[kMaskResults];
    find_places(masks, rule, lossy, plan.cells, existing, places);
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      if ((existing >> i & 1) == 0) continue;
      locate(i, at);
      const Key bits = cells[spaced(indices[places[i]])];
      const int64_t offset = image.output + stencil.output_offset(at[kZ], at[kY], at[kX]);
      images.with_element([&](auto type) {
        auto element = static_cast<decltype(type)>(bits >> 8 * (sizeof(Key) - sizeof type));
        if constexpr (sizeof type == 1) element = images.codec.canonical(element);
        static_cast<decltype(type)*>(images.output)[offset] = element;
      });
    }
  }
}

template <class Key, int Threads = 64>
void launch_masks(Context& context, const RankProblem& problem, const MaskPlan& plan) {
  if constexpr (Threads < kMaxBlockThreads) {
    if (plan.threads > Threads) return launch_masks<Key, 2 * Threads>(context, problem, plan);
  }
  const KeyImages<Key> images(problem, false, nullptr);
  const auto constant =
      static_cast<Key>(static_cast<uint64_t>(problem.value_bits) << images.codec.unused_bits());
  launch(context, select_by_masks<Key, Threads>, {plan.blocks, Threads, plan.shared_bytes}, images,
         plan, problem.rule, constant);
}

}  // namespace

bool rank_by_masks(Context& context, const RankProblem& problem) {
  const auto plan = plan_masks(context, problem.stencil, width_of(problem.dtype), kSortBytes);
  if (!plan) return false;
  with_register_key(problem.dtype,
                    [&](auto key) { launch_masks<decltype(key)>(context, problem, *plan); });
  return true;
}

}  // namespace thops::cuda
