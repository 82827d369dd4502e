#pragma once

#include "cuda/primitives/labels.cuh"
#include "cuda/primitives/slices/panels.cuh"
#include "cuda/primitives/team.cuh"
#include "cuda/runtime/context.h"

// Counts the labels of long slices in one read, in place. A second kernel, with a block for each
// panel, then chooses labels by their counts and finds where they first occur.
namespace thops::cuda {

inline constexpr int kLabelsPerLane = kLabels / kWarpSize;

struct LabelCounts {
  PanelShape shape;
  uint32_t chunks;  // of each panel, one for each block
  uint32_t tiles_per_chunk;
  uint32_t* gave_up;  // raised if most elements seemed to be strays; the counts are then partial
  uint32_t* counts;   // by slice, then by label
  uint32_t* chunks_left;  // the same way: the chunks from the first that has the label to the end

  // A warp's counts of one slice, in order.
  __device__ void load(int64_t slice, uint32_t (&own)[kLabelsPerLane]) const {
    const auto* source =
        reinterpret_cast<const uint4*>(counts + slice * kLabels) + 2 * (threadIdx.x % kWarpSize);
    const uint4 packs[] = {source[0], source[1]};
    memcpy(own, packs, sizeof own);
  }
};

template <class Key>
LabelCounts count_labels(Context& context, const KeyedSlices<Key>& input);

// A block looks for one label in each column of its panel.
template <class Key>
struct LabelSearch {
  uint32_t labels[kMaxPanelColumns];
  uint32_t first_positions[kMaxPanelColumns];

  // Each label must occur. The whole block calls this, on a search in shared memory.
  __device__ __forceinline__ void run(const KeyedSlices<Key>& input, const Labeler<Key>& labeler,
                                      const LabelCounts& all, const Panel& panel) {
    if (threadIdx.x < kMaxPanelColumns) first_positions[threadIdx.x] = UINT32_MAX;
    __syncthreads();
    const PanelReader<Key> reader(input, all.shape, panel);
    if (!reader.is_idle()) {
      const uint32_t wanted = labels[reader.column];
      uint32_t* first = first_positions + reader.column;
      const int64_t counter = (panel.first_slice + reader.column) * kLabels + wanted;
      uint32_t tile =
          all.chunks == 1 ? 0 : (all.chunks - all.chunks_left[counter]) * all.tiles_per_chunk;
      for (; tile < all.shape.tiles; ++tile) {
        const uint32_t found = matches(reader.load(tile), input.codec, labeler, wanted);
        const uint32_t own = found != 0 ? reader.position(tile, __ffs(found) - 1) : UINT32_MAX;
        if (lesser(atomicMin(first, own), own) < reader.earliest(tile + 1)) break;
      }
    }
    __syncthreads();
  }

 private:
  __device__ __forceinline__ static uint32_t matches(const Batch<Key>& batch,
                                                     const KeyCodec<Key>& codec,
                                                     const Labeler<Key>& labeler, uint32_t wanted) {
    uint32_t found = 0;
    labeler.with_function([&](auto label_of) {
#pragma unroll
      for (int i = 0; i < Batch<Key>::kLength; ++i) {
        const uint32_t label =
            sizeof(Key) == 1 ? key_ordinal(codec.encode(batch[i])) : label_of(batch[i]);
        found |= uint32_t{label == wanted} << i;
      }
    });
    return found & batch.present;
  }
};

}  // namespace thops::cuda
