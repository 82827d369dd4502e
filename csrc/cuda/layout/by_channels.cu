// HWC to CHW and back. A thread holds 16 bytes of each channel and reorders them in registers. The
// interleaved side passes through shared memory, so that each access of a warp is contiguous.
#include "cuda/layout/strategies.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kPieceBytes = kWarpSize * 16;  // what a warp takes of each plane

struct ChannelArguments {
  const std::byte* input;
  std::byte* output;
  int64_t plane_bytes;
  int64_t plane_stride;
  uint32_t pieces;
  Divisor pieces_per_image;
  IndexMap<kMaxCountedDims> batch;
};

template <int Width, int Channels, bool ToPlanes>
__device__ __forceinline__ void reorder(const uint4 (&from)[Channels], uint4 (&to)[Channels]) {
  const auto source_of = [](int byte) {
    const int channel = ToPlanes ? byte / 16 : byte / Width % Channels;
    const int pixel = ToPlanes ? byte % 16 / Width : byte / Width / Channels;
    return byte % Width +
           (ToPlanes ? (pixel * Channels + channel) * Width : channel * 16 + pixel * Width);
  };
  uint32_t words[4 * Channels];
  uint32_t reordered[4 * Channels];
  memcpy(words, from, sizeof words);
  // The bytes `first` and `first + step` of the result, `step` being as wide as they are.
  const auto pair = [&](int first, int step, int selector) {
    const int a = source_of(first);
    const int b = source_of(first + step);
    const int shifts = step == 1 ? a % 4 + b % 4 * 0x10 : a % 4 * 0x11 + b % 4 * 0x1100;
    return __byte_perm(words[a / 4], words[b / 4], selector + shifts);
  };
#pragma unroll
  for (int i = 0; i < 4 * Channels; ++i) {
    if (Width == 1)
      reordered[i] = __byte_perm(pair(4 * i, 1, 0x40), pair(4 * i + 2, 1, 0x40), 0x5410);
    if (Width == 2) reordered[i] = pair(4 * i, 2, 0x5410);
    if (Width >= 4) reordered[i] = words[source_of(4 * i) / 4];
  }
  memcpy(to, reordered, sizeof reordered);
}

template <int Width, int Channels, bool ToPlanes>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    move_channels(const __grid_constant__ ChannelArguments arguments) {
  __shared__ uint4 stages[kWarps][kWarpSize * Channels];
  uint4* stage = stages[threadIdx.x / kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
  uint32_t image = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (image >= arguments.pieces) return;
  const int64_t start = int64_t{arguments.pieces_per_image.split(image)} * kPieceBytes;
  const int lanes = lesser<int64_t>(arguments.plane_bytes - start, kPieceBytes) / 16;
  const Offsets at = arguments.batch.locate(image);
  const std::byte* input =
      arguments.input + at.input + start * (ToPlanes ? Channels : 1) + lane * 16;
  std::byte* output = arguments.output + at.output + start * (ToPlanes ? 1 : Channels) + lane * 16;
  const auto exists = [&](int c, bool is_planar) {
    return is_planar ? lane < lanes : c * kWarpSize + lane < lanes * Channels;
  };
  const auto offset = [&](int c, bool is_planar) {
    return c * (is_planar ? arguments.plane_stride : kPieceBytes);
  };
  const auto exchange = [&](uint4(&held)[Channels]) {
#pragma unroll
    for (int c = 0; c < Channels; ++c) {
      stage[ToPlanes ? c * kWarpSize + lane : lane * Channels + c] = held[c];
    }
    __syncwarp();
#pragma unroll
    for (int c = 0; c < Channels; ++c) {
      held[c] = stage[ToPlanes ? lane * Channels + c : c * kWarpSize + lane];
    }
  };

  uint4 loaded[Channels] = {};
  uint4 reordered[Channels];
#pragma unroll
  for (int c = 0; c < Channels; ++c) {
    if (exists(c, !ToPlanes)) loaded[c] = load_bits<16>(input + offset(c, !ToPlanes));
  }
  if (ToPlanes) exchange(loaded);
  reorder<Width, Channels, ToPlanes>(loaded, reordered);
  if (!ToPlanes) exchange(reordered);
#pragma unroll
  for (int c = 0; c < Channels; ++c) {
    if (exists(c, ToPlanes)) store_bits(output + offset(c, ToPlanes), reordered[c]);
  }
}

template <int Width, bool ToPlanes>
auto kernel_for(int channels) {
  if (channels == 2) return move_channels<Width, 2, ToPlanes>;
  return channels == 3 ? move_channels<Width, 3, ToPlanes> : move_channels<Width, 4, ToPlanes>;
}

}  // namespace

void permute_by_channels(Context& context, const PermuteProblem& problem, const ChannelView& view) {
  const int64_t pieces_per_image = ceil_div(view.plane_bytes, kPieceBytes);
  const int64_t pieces = pieces_per_image * view.batch.count();
  with_width(problem.plan.run_bytes, [&](auto width) {
    constexpr int kWidth = lesser(decltype(width)::value, 8);
    launch(context,
           view.to_planes ? kernel_for<kWidth, true>(view.channels)
                          : kernel_for<kWidth, false>(view.channels),
           {ceil_div(pieces, kWarps), kWarps * kWarpSize},
           {problem.input, problem.output, view.plane_bytes, view.plane_stride,
            static_cast<uint32_t>(pieces), Divisor(pieces_per_image), view.batch});
  });
}

}  // namespace thops::cuda
