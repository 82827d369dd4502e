#pragma once

#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/fold/pack_shape.h"
#include "cuda/primitives/fold/parts.cuh"
#include "cuda/primitives/fold/share.cuh"
#include "cuda/primitives/slices/alignment.h"

// Folds rows, and columns of matrices of any width, with 16-byte loads at any alignment. Each
// thread adds its packs lane by lane, and leaves those shares in shared memory. The block then adds
// the shares of each leaf. Both steps go in halves, which is the order of
// core/primitives/fold/order.h.
namespace thops::cuda {

template <class Fold>
class PackTile {
  using Element = typename Fold::Element;
  using Value = typename Fold::Value;
  using State = typename Fold::State;
  static constexpr int kLanes = kPerPack<Element>;
  // Whether one element stands for padding in any slice.
  static constexpr bool kHasNeutral = !Fold::kUsesAnchor;
  // Whether terms cost so much that leaves of five or six periods get their own code.
  static constexpr bool kHasSixes = sizeof(Element) == 2 && Fold::kTerms > 1;

 public:
  using Share = cuda::Share<Fold>;

  // The gaps put the shares that neighbouring threads store in different banks.
  THOPS_INLINE static uint32_t spread(uint32_t share) { return share + share / greater(kLanes, 8); }

  __device__ PackTile(const Fold& fold, const PackShape& shape) : fold_(fold), shape_(shape) {
    uint32_t block = blockIdx.x;
    first_column_ = int64_t{shape.column_tiles.split(block)} * shape.tile_columns.value();
    part_ = shape.parts.split(block);
    first_slab_ = int64_t{block} * shape.tile_slabs;
  }

  // Leaves at most eight shares for each leaf of each column.
  template <bool Shrinks>
  __device__ __forceinline__ void fill(Share* shares) const {
    fold_packs<Shrinks>(shares);
    __syncthreads();
    if (shape_.log_period <= kLogFanIn) return;
    const uint32_t columns = shape_.tile_columns.value();
    const int log_left = shape_.log_period - kLogFanIn;
    const uint32_t count = shape_.tile_slabs * shape_.tile_leaves.value() * columns << log_left;
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
      const uint32_t leaf = shape_.tile_columns.divide(i) >> log_left;
      const uint32_t first = i + leaf * (columns << log_left) * (kFanIn - 1);
      shares[spread(first)] = join_in_halves<kFanIn>(shares, first, columns << log_left);
    }
    __syncthreads();
  }

  // Merges the leaves of each column, and delivers the result. Returns true, having left out some
  // of that, if a leaf overflowed and there are no `shrunk` shares yet.
  __device__ __forceinline__ bool conclude(const Share* shares, const Share* shrunk,
                                           State* partials) const {
    const SlicePlan& plan = fold_.plan();
    const uint32_t columns = shape_.tile_columns.value();
    const int64_t first_leaf = int64_t{part_} * shape_.tile_leaves.value();
    const auto leaves = static_cast<uint32_t>(
        lesser<int64_t>(shape_.leaves - first_leaf, shape_.tile_leaves.value()));
    const uint32_t count = shape_.tile_slabs * columns << shape_.log_tile_leaves;
    bool is_lost = false;
    for (uint32_t i = threadIdx.x; i / kWarpSize * kWarpSize < count; i += blockDim.x) {
      const uint32_t leaf = i & ((1U << shape_.log_tile_leaves) - 1);
      uint32_t slab = i >> shape_.log_tile_leaves;
      const uint32_t column = shape_.tile_columns.split(slab);
      const bool is_real = i < count && leaf < leaves && first_slab_ + slab < shape_.slabs &&
                           first_column_ + column < shape_.columns;
      const uint32_t first =
          is_real
              ? ((slab * shape_.tile_leaves.value() + leaf) * columns << shape_.log_period) + column
              : 0;
      const Share sum = join_last(shares, first);
      State state = Fold::state(sum, {}, (first_leaf + leaf) * leaf_length());
      if constexpr (Fold::kMayOverflow) {
        if (is_real && !isfinite(sum.part[0])) {
          is_lost = shrunk == nullptr;
          if (!is_lost) state = Fold::state_after_overflow(join_last(shrunk, first).part[0]);
        }
      }
#pragma unroll 1
      for (uint32_t distance = 1; distance < leaves; distance *= 2) {
        const State later = shuffle_xor(state, distance);
        if (leaf + distance < leaves) state = Fold::merge(state, later);
      }
      if (!is_real || leaf != 0) continue;
      const int64_t slice = (first_slab_ + slab) * shape_.columns + first_column_ + column;
      if (partials == nullptr) {
        fold_.finish(state, plan.locate(slice));
      } else {
        partials[slice * shape_.parts.value() + part_] = state;
      }
    }
    return is_lost;
  }

 private:
  static constexpr int kLogFanIn = 3;
  static constexpr int kFanIn = 1 << kLogFanIn;

  __device__ int leaf_length() const {
    return kIsOrderFree<Fold> ? shape_.leaf_length : kLeafLength;
  }

  template <int Count>
  __device__ __forceinline__ static Share join_in_halves(const Share* shares, uint32_t first,
                                                         uint32_t step) {
    return add_in_halves<Fold, Count>([&](int i) { return shares[spread(first + i * step)]; });
  }

  __device__ __forceinline__ Share join_last(const Share* shares, uint32_t first) const {
    const uint32_t step = shape_.tile_columns.value();
    const int log_left = shape_.log_period - (shape_.log_period > kLogFanIn ? kLogFanIn : 0);
    if (log_left == 3) return join_in_halves<8>(shares, first, step);
    if (log_left == 2) return join_in_halves<4>(shares, first, step);
    return log_left == 1 ? join_in_halves<2>(shares, first, step) : shares[spread(first)];
  }

  // What a thread knows of its packs. A lane's index counts through the run, and is past its end if
  // the lane lies outside.
  struct Lanes {
    SliceOffsets at;  // of the tile's first column
    uint32_t first_index;
    uint32_t run_length;
    uint32_t first_share;  // of the run
    uint32_t position;     // of the run, in the period
    int whole_periods;
    uint32_t longer_below;  // lanes with an index below this have a further element
  };

  template <bool Shrinks>
  __device__ __forceinline__ void fold_packs(Share* shares) const {
    const SlicePlan& plan = fold_.plan();
    const uint32_t period_mask = (1U << shape_.log_period) - 1;
    uint32_t run = threadIdx.x;
    const uint32_t pack = shape_.packs_per_run.split(run);
    uint32_t slab = shape_.is_dense ? run : run >> shape_.log_period;
    const uint32_t leaf = shape_.tile_leaves.split(slab);
    const int64_t start = (int64_t{part_} * shape_.tile_leaves.value() + leaf) * leaf_length();
    if (slab >= shape_.tile_slabs || first_slab_ + slab >= shape_.slabs || start >= plan.length)
      return;

    Lanes lanes;
    lanes.at = plan.locate((first_slab_ + slab) * shape_.columns + first_column_);
    lanes.position = shape_.is_dense ? 0 : run & period_mask;
    lanes.first_share = run * shape_.run_length;
    lanes.run_length = shape_.is_dense
                           ? shape_.run_length
                           : lesser<int64_t>(shape_.run_length, shape_.columns - first_column_);
    const auto left = static_cast<uint32_t>(lesser<int64_t>(plan.length - start, leaf_length()));
    lanes.whole_periods = left >> shape_.log_period;
    lanes.longer_below = shape_.is_dense ? (left & period_mask) * shape_.tile_columns.value()
                         : lanes.position < (left & period_mask) ? lanes.run_length
                                                                 : 0;
    const Element* first =
        fold_.source.data + lanes.at.input + (start + lanes.position) * plan.stride;
    const int index = pack * kLanes - lead_of(first);
    lanes.first_index = index;
    if (index >= static_cast<int>(lanes.run_length)) return;

    const int count = lanes.whole_periods + (greater(index, 0) < lanes.longer_below);
    if constexpr (kIsOrderFree<Fold>) {
      fold_in_batches(first + index, start + index, count, lanes, shares);
    } else {
      fold_at_once<Shrinks>(first + index, start + index, count, lanes, shares);
    }
  }

  __device__ __forceinline__ void fold_in_batches(const Element* first, uint32_t position,
                                                  int count, Lanes lanes, Share* shares) const {
    Share totals[kLanes];
#pragma unroll
    for (Share& total : totals) total = empty_share<Fold>();
    const int batch_length = kPacksPerBatch << shape_.log_period;
#pragma unroll 1
    for (int done = 0; count > 0; done += batch_length) {
      uint4 packs[kPacksPerBatch];
      load(packs, first, position + done, lesser(count, kPacksPerBatch));
      first += batch_length * fold_.plan().stride;
      count -= kPacksPerBatch;
      if (lanes.whole_periods < kPacksPerBatch) neutralise(packs, lanes);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        Value values[kPacksPerBatch];
#pragma unroll
        for (int i = 0; i < kPacksPerBatch; ++i)
          values[i] = fold_.prepare(convert<Value>(element_of<Element>(packs[i], lane)), {});
        totals[lane] = Fold::add(totals[lane], add_terms<Fold>(values, done, shape_.log_period));
      }
      lanes.whole_periods -= kPacksPerBatch;
    }
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t index = lanes.first_index + lane;
      totals[lane] = Fold::place(totals[lane], lanes.position + shape_.tile_columns.divide(index));
      if (index < lanes.run_length) shares[spread(lanes.first_share + index)] = totals[lane];
    }
  }

  template <bool Shrinks>
  __device__ __forceinline__ void fold_at_once(const Element* first, uint32_t position, int count,
                                               const Lanes& lanes, Share* shares) const {
    uint4 packs[kPacksPerThread];
    load(packs, first, position, count);
    if constexpr (kHasNeutral) {
      if (lanes.whole_periods < kPacksPerThread) neutralise(packs, lanes);
    }
    // A warp that has a partial leaf would take both branches.
    if (!kHasNeutral && sizeof(Element) <= 2 &&
        __all_sync(__activemask(), lanes.whole_periods == kPacksPerThread)) {
      fold_lanes<kPacksPerThread, true, Shrinks>(packs, lanes, shares);
    } else if (kHasSixes && (shape_.periods == 5 || shape_.periods == 6) && !Shrinks) {
      fold_lanes<6, kHasNeutral, Shrinks>(packs, lanes, shares);
    } else if (shape_.periods > (sizeof(Element) <= 2 ? 4 : 2) || Shrinks) {
      fold_lanes<kPacksPerThread, kHasNeutral, Shrinks>(packs, lanes, shares);
    } else if (sizeof(Element) <= 2 && shape_.periods > 2) {
      fold_lanes<4, kHasNeutral, Shrinks>(packs, lanes, shares);
    } else {
      fold_lanes<2, kHasNeutral, Shrinks>(packs, lanes, shares);
    }
  }

  // For the elements past the end of the leaf.
  template <int Count>
  __device__ __forceinline__ void neutralise(uint4 (&packs)[Count], const Lanes& lanes) const {
    const auto longer = static_cast<int>(lanes.longer_below - lanes.first_index);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i >= lanes.whole_periods)
        packs[i] = neutral_outside(fold_, packs[i], 0, i == lanes.whole_periods ? longer : 0);
    }
  }

  template <int Count>
  __device__ __forceinline__ void load(uint4 (&packs)[Count], const Element* first,
                                       uint32_t position, int count) const {
    if (shape_.skip != 0) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const uint32_t further = i << shape_.log_period;
        const Element* source =
            first + further + shape_.stretch.divide(position + further) * shape_.skip;
        packs[i] = i < count ? __ldg(reinterpret_cast<const uint4*>(source)) : uint4{};
      }
      return;
    }
    auto address = reinterpret_cast<uint64_t>(first);
    const auto* last = reinterpret_cast<const uint4*>(address + static_cast<uint32_t>(count - 1) *
                                                                    shape_.period_bytes);
    const bool is_cut = count > 0 && last + 1 > shape_.memory_end;
#pragma unroll
    for (int i = 0; i < Count; ++i, address += shape_.period_bytes) {
      packs[i] = i < count - is_cut ? __ldg(reinterpret_cast<const uint4*>(address)) : uint4{};
      make_opaque(address);
    }
    if (!is_cut) return;
    const uint4 cut = load_cut_pack(last, shape_.memory_end);
#pragma unroll
    for (int i = 0; i < Count; ++i) packs[i] = i == count - 1 ? cut : packs[i];
  }

  // The rules that come here ignore positions.
  template <int Count, bool IsFull, bool Shrinks>
  __device__ __forceinline__ void fold_lanes(const uint4 (&packs)[kPacksPerThread],
                                             const Lanes& lanes, Share* shares) const {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t index = lanes.first_index + lane;
      const bool is_inside = index < lanes.run_length;
      uint32_t position = is_inside ? index : 0;
      const uint32_t column = shape_.tile_columns.split(position);
      const auto anchor =
          fold_.anchor({lanes.at.input + column,
                        lanes.at.output + column * fold_.plan().batch[0].output_stride});
      const int count = lanes.whole_periods + (index < lanes.longer_below);
      Value values[Count];
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const Value prepared =
            fold_.prepare(convert<Value>(element_of<Element>(packs[i], lane)), anchor);
        values[i] = IsFull || i < count ? shrunk_if<Fold, Shrinks>(prepared) : Fold::kPadding;
      }
      const Share share = add_terms<Fold>(values, 0, 0);
      if (is_inside) shares[spread(lanes.first_share + index)] = share;
    }
  }

  const Fold& fold_;
  const PackShape& shape_;
  int64_t first_column_;
  int64_t first_slab_;
  uint32_t part_;
};

template <class Fold>
__global__ void __launch_bounds__(kMaxPackThreads, 2)
    fold_pack_tiles(const __grid_constant__ Fold fold, const __grid_constant__ PackShape shape,
                    int share_count, typename Fold::State* partials) {
  using Tile = PackTile<Fold>;
  auto* shares = SharedArena().take<typename Tile::Share>(0);
  const Tile tile(fold, shape);
  tile.template fill<false>(shares);
  [[maybe_unused]] const bool is_lost = tile.conclude(shares, nullptr, partials);
  if constexpr (Fold::kMayOverflow) {
    if (!__syncthreads_or(is_lost)) return;
    tile.template fill<true>(shares + share_count);
    tile.conclude(shares, shares + share_count, partials);
  }
}

template <class Fold>
std::optional<PackShape> shape_of_packs(const FoldRequest& request) {
  // Two blocks then fit, with their gaps, and leave L1 the room that their loads need.
  const int64_t bytes = lesser(dynamic_shared_limit(request.context) * 3 / 4, 64 << 10);
  const int64_t share_bytes = sizeof(typename PackTile<Fold>::Share) << Fold::kMayOverflow;
  return shape_of_packs(request, kIsOrderFree<Fold>, bytes / share_bytes);
}

template <class Fold>
void fold_by_packs(Context& context, const Fold& fold, const PackShape& shape) {
  using Tile = PackTile<Fold>;
  auto* partials = room_for_parts(context, fold, shape.parts.value());
  const int shares = Tile::spread(shape.shares());
  launch(context, fold_pack_tiles<Fold>,
         {shape.blocks, shape.threads,
          shared_bytes_for<typename Tile::Share>(shares << Fold::kMayOverflow)},
         fold, shape, shares, partials);
  merge_parts(context, fold, partials, shape.parts.value());
}

}  // namespace thops::cuda
