#pragma once

#include <cub/block/block_radix_sort.cuh>

#include "cuda/filters/key_tile.cuh"
#include "cuda/filters/window_masks.cuh"

// The steps that rank_by_masks.cu and rank_by_brackets.cu share.
namespace thops::cuda {

// One spare cell after every 32 lets threads read their runs of cells without bank conflicts.
__device__ __forceinline__ int spaced(uint32_t cell) {
  return cell + cell / kWarpSize;
}

template <class Key>
struct MaskImages : KeyImages<Key> {
  Key constant;  // its bits, at the top
  WindowRank rule;

  MaskImages(const RankProblem& problem, int* needs_restoring)
      : KeyImages<Key>(problem, false, needs_restoring),
        constant(static_cast<Key>(static_cast<uint64_t>(problem.value_bits)
                                  << this->codec.unused_bits())),
        rule(problem.rule) {}

  // Unsigned, in the library's order, and as wide as an element.
  __device__ __forceinline__ std::make_unsigned_t<Key> ordinal_of(Key bits) const {
    if (this->codec.is_bool()) return bits != 0;
    return key_ordinal(this->codec.encode(bits)) >> this->codec.unused_bits();
  }

  __device__ __forceinline__ int ordinal_bits() const {
    return this->codec.is_bool() ? 1 : 8 * sizeof(Key) - this->codec.unused_bits();
  }
};

// The block's part of an image.
template <class Key, int Threads>
class MaskTile {
 public:
  __device__ __forceinline__ MaskTile(const MaskImages<Key>& images, const MaskPlan& plan)
      : images_(images), plan_(plan) {
    uint32_t rest = blockIdx.x;
#pragma unroll
    for (int a = kX; a >= kZ; --a) origin_[a] = plan.tiles[a].split(rest) * plan.outputs[a];
    image_ = plan.stencil.images.locate(rest);
  }

  // Calls visit(index, bits) for each pixel under the windows, with the element's bits at the top.
  template <class Visit>
  __device__ __forceinline__ void for_each_pixel(Visit visit) const {
    constexpr int kInFlight = 4;
#pragma unroll 1
    for (int first = threadIdx.x; first < plan_.pixels; first += kInFlight * Threads) {
      int64_t offsets[kInFlight];
      Key bits[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        offsets[i] = offset_of(min(first + i * Threads, plan_.pixels - 1));
      images_.with_element([&](auto type) {
        const auto* image = static_cast<const decltype(type)*>(images_.input) + image_.input;
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          bits[i] = offsets[i] < 0 ? 0 : __ldg(image + offsets[i]);
          bits[i] = offsets[i] < 0 ? images_.constant : bits[i] << 8 * (sizeof(Key) - sizeof type);
        }
      });
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * Threads < plan_.pixels) visit(first + i * Threads, bits[i]);
      }
    }
  }

  __device__ __forceinline__ int runs() const {
    return plan_.grid[kZ] * plan_.row_runs.value() * plan_.column_runs.value();
  }

  // A bit for each of the thread's results that lies in the image.
  __device__ __forceinline__ uint32_t existing(const WindowMasks<Threads>& masks) const {
    uint32_t results = 0;
#pragma unroll
    for (int i = 0; i < kMaskResults; ++i) {
      int at[kAxes];
      bool exists = masks.locate(i, at);
#pragma unroll
      for (int a = 0; a < kAxes; ++a) exists &= origin_[a] + at[a] < plan_.borders[a].size;
      results |= uint32_t{exists} << i;
    }
    return results;
  }

  __device__ __forceinline__ int64_t output_offset(const WindowMasks<Threads>& masks,
                                                   int result) const {
    int at[kAxes];
    masks.locate(result, at);
    return image_.output + plan_.stencil.output_offset(origin_[kZ] + at[kZ], origin_[kY] + at[kY],
                                                       origin_[kX] + at[kX]);
  }

 private:
  // Negative for the constant.
  __device__ __forceinline__ int64_t offset_of(uint32_t index) const {
    int64_t offset = 0;
    int outside = 0;
#pragma unroll
    for (int a = kX; a >= kZ; --a) {
      const Axis& axis = plan_.stencil.axes[a];
      const int inside = a == kZ ? index : plan_.reaches[a].split(index);
      const int position =
          min(origin_[a] + inside, plan_.borders[a].size + axis.window - 2) - axis.before;
      const int source =
          plan_.is_near ? plan_.borders[a].source(position) : plan_.stencil.source(a, position);
      offset += static_cast<uint32_t>(source) * axis.stride;
      outside |= source;
    }
    return outside < 0 ? -1 : offset;
  }

  const MaskImages<Key>& images_;
  const MaskPlan& plan_;
  int origin_[kAxes];
  Offsets image_;
};

// Leaves in `memory` the 16-bit indices of `count` cells, in the stable order of `ordinal_at`,
// which has `bits` bits. Those go 16 at a time, in one word with the index. No barrier follows.
template <int Threads, class OrdinalAt>
__device__ __forceinline__ void sort_cells(int count, int bits, OrdinalAt ordinal_at,
                                           void* memory) {
  constexpr int kDigitBits = 4;
  using Sort = cub::BlockRadixSort<uint32_t, Threads, kCellsPerThread, cub::NullType, kDigitBits>;
  static_assert(sizeof(typename Sort::TempStorage) <= kSortBytes * Threads);
  uint32_t words[kCellsPerThread];
#pragma unroll
  for (int i = 0; i < kCellsPerThread; ++i) words[i] = threadIdx.x * kCellsPerThread + i;
#pragma unroll 1
  for (int low = 0; low < bits; low += 16) {
#pragma unroll
    for (uint32_t& word : words) {
      const uint32_t index = word & 0xffff;
      word = (index < count ? static_cast<uint32_t>(ordinal_at(index) >> low) : ~0U) << 16 | index;
    }
    Sort(*static_cast<typename Sort::TempStorage*>(memory))
        .Sort(words, 16, 16 + min(bits - low, 16));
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

// Calls launch(key, threads) with the types of the kernel that a plan needs.
template <int Threads, class Launch>
void with_mask_kernel(DType dtype, const MaskPlan& plan, Launch launch) {
  if constexpr (Threads < kMaxBlockThreads) {
    if (plan.threads > Threads) return with_mask_kernel<2 * Threads>(dtype, plan, launch);
  }
  with_register_key(dtype, [&](auto key) { launch(key, std::integral_constant<int, Threads>{}); });
}

}  // namespace thops::cuda
