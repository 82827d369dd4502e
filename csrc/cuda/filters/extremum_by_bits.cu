// The extremum of bools over a footprint. Rows are packed into words with their border, and a set
// bit is the value that wins. A thread then makes 32 results by Horner's rule: it combines the
// longest runs first, and spreads that along x only until the next longest are due.
#include "cuda/filters/strategies.h"
#include "cuda/primitives/byte_masks.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/upload.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
// So that the windows of 32 results lie in 64 bits.
constexpr int kLongestRun = 33;

struct BitImages {
  Stencil stencil;
  const uint8_t* input;
  uint8_t* output;
  bool winner;
  bool constant;
  Footprint runs;  // by falling length
  uint32_t* words;
  Divisor words_per_row;
  Divisor result_words;  // in a row
  Divisor height;
  Divisor depth;
  uint32_t rows;
};

// A thread reads the aligned packs around its word. Near the border its warp reads the word for it.
__global__ void __launch_bounds__(kThreads) pack_rows(const __grid_constant__ BitImages images) {
  const Stencil& stencil = images.stencil;
  const Axis& along_x = stencil.axes[kX];
  const uint32_t count = images.rows * images.words_per_row.value();
  const uint32_t own = blockIdx.x * kThreads + threadIdx.x;
  uint32_t image = min(own, count - 1);
  const int first =
      static_cast<int>(images.words_per_row.split(image)) * kWarpSize - along_x.before;
  const int y = images.height.split(image);
  const int z = images.depth.split(image);
  const int64_t row = stencil.images.locate(image).input + z * stencil.axes[kZ].stride +
                      y * stencil.axes[kY].stride;
  const int lane = threadIdx.x % kWarpSize;
  const int last = static_cast<int>(along_x.size) + along_x.after() - 1;
  uint32_t word = 0;
  const bool is_inside = along_x.stride == 1 && first >= 16 && first + 48 <= along_x.size;
  if (is_inside) {
    const auto address = reinterpret_cast<uintptr_t>(images.input + row + first);
    const auto* packs = reinterpret_cast<const uint4*>(address & ~uintptr_t{15});
    const uint4 loaded[3] = {__ldg(packs), __ldg(packs + 1), __ldg(packs + 2)};
    word = __funnelshift_r(nonzero_bytes(loaded[0]) | nonzero_bytes(loaded[1]) << 16,
                           nonzero_bytes(loaded[2]), address & 15);
  }
  for (uint32_t left = __ballot_sync(kAllLanes, !is_inside); left != 0;) {
    constexpr int kInFlight = 4;
    uint8_t pixels[kInFlight];
    int owners[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i, left &= left - 1) {
      owners[i] = __ffs(left) - 1;
      const int x = min(__shfl_sync(kAllLanes, first, owners[i]) + lane, last);
      const int64_t offset = stencil.offset_in_row(__shfl_sync(kAllLanes, row, owners[i]), x);
      pixels[i] = offset == kNoSource ? images.constant : __ldg(images.input + offset);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t bits = __ballot_sync(kAllLanes, pixels[i] != 0);
      if (lane == owners[i]) word = bits;
    }
  }
  if (own < count) images.words[own] = images.winner ? word : ~word;
}

// Bit i becomes the OR of the bits from i to i + distance.
__device__ __forceinline__ uint64_t spread(uint64_t bits, int distance) {
#pragma unroll 1
  for (int covered = 1; covered <= distance; covered *= 2)
    bits |= bits >> min(covered, distance + 1 - covered);
  return bits;
}

__global__ void __launch_bounds__(kThreads) combine_runs(const __grid_constant__ BitImages images) {
  const Stencil& stencil = images.stencil;
  const Axis(&axes)[kAxes] = stencil.axes;
  const uint32_t count = images.rows * images.result_words.value();
  const uint32_t own = blockIdx.x * kThreads + threadIdx.x;
  uint32_t image = min(own, count - 1);
  const int word = images.result_words.split(image);
  const int y = images.height.split(image);
  const int z = images.depth.split(image);
  uint64_t bits = 0;
  int length = 0;
  const auto read = [&](const FootprintRun& run, uint32_t row) {
    const uint32_t* words =
        images.words + (row * images.words_per_row.value() + word + (run.x >> 5));
    const uint32_t middle = __ldg(words + 1);
    return uint64_t{__funnelshift_r(middle, __ldg(words + 2), run.x)} << 32 |
           __funnelshift_r(__ldg(words), middle, run.x);
  };
  const auto combine = [&](auto bits_of) {
    constexpr int kInFlight = 4;
    for (int first = 0; first < images.runs.count; first += kInFlight) {
      uint64_t loaded[kInFlight];
      int lengths[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const FootprintRun run = images.runs.runs[min(first + i, images.runs.count - 1)];
        loaded[i] = bits_of(run);
        lengths[i] = run.length;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (lengths[i] < length) bits = spread(bits, length - lengths[i]);
        bits |= loaded[i];
        length = lengths[i];
      }
    }
  };
  const uint32_t height = images.height.value();
  const uint32_t first_plane = image * images.depth.value();
  const int top = y - axes[kY].before;
  const int front = z - axes[kZ].before;
  if ((top | front) >= 0 && top + axes[kY].window <= axes[kY].size &&
      front + axes[kZ].window <= axes[kZ].size) {
    const uint32_t corner = (first_plane + front) * height + top;
    combine([&](const FootprintRun& run) { return read(run, corner + run.z * height + run.y); });
  } else {
    combine([&](const FootprintRun& run) {
      const auto source_z = static_cast<int>(stencil.source(kZ, front + run.z));
      const auto source_y = static_cast<int>(stencil.source(kY, top + run.y));
      if ((source_z | source_y) < 0)
        return images.constant == images.winner ? ~uint64_t{0} : uint64_t{0};
      return read(run, (first_plane + source_z) * height + source_y);
    });
  }
  const auto results = static_cast<uint32_t>(spread(bits, length - 1)) ^ (images.winner ? 0 : ~0U);

  const int64_t output =
      stencil.images.locate(image).output + stencil.output_offset(z, y, word * kWarpSize);
  const int width = own < count ? static_cast<int>(axes[kX].size) - word * kWarpSize : 0;
  const bool is_whole =
      width >= kWarpSize && reinterpret_cast<uintptr_t>(images.output + output) % 16 == 0;
  if (is_whole) {
    const auto bytes = [&](int i) { return (results >> 4 * i & 15) * 0x00204081U & 0x01010101U; };
    auto* packs = reinterpret_cast<uint4*>(images.output + output);
    packs[0] = {bytes(0), bytes(1), bytes(2), bytes(3)};
    packs[1] = {bytes(4), bytes(5), bytes(6), bytes(7)};
  }
  const int lane = threadIdx.x % kWarpSize;
  for (uint32_t left = __ballot_sync(kAllLanes, !is_whole); left != 0; left &= left - 1) {
    const auto of_owner = [&](auto value) {
      return __shfl_sync(kAllLanes, value, __ffs(left) - 1);
    };
    uint8_t* const target = images.output + of_owner(output) + lane;
    const uint8_t result = of_owner(results) >> lane & 1;
    if (lane < of_owner(width)) *target = result;
  }
}

}  // namespace

bool extremum_by_bits(Context& context, const RankProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const Axis& along_x = stencil.axes[kX];
  const int64_t rows = stencil.pixels() / along_x.size;
  const int64_t result_words = ceil_div(along_x.size, kWarpSize);
  const int64_t words_per_row = result_words + (along_x.window - 1) / kWarpSize + 2;
  // The words of very short rows would take more memory than their pixels do.
  if (along_x.size > 1 << 30 || rows * words_per_row > INT32_MAX || words_per_row > along_x.size)
    return false;
  const std::vector<FootprintRun> runs = by_falling_length(problem.footprint, kLongestRun);
  const BitImages images{stencil,
                         static_cast<const uint8_t*>(problem.input),
                         static_cast<uint8_t*>(problem.output),
                         problem.rule.extreme() > 0,
                         problem.value_bits != 0,
                         {upload<FootprintRun>(context, runs), std::ssize(runs)},
                         context.scratch<uint32_t>(rows * words_per_row),
                         Divisor(words_per_row),
                         Divisor(result_words),
                         Divisor(stencil.axes[kY].size),
                         Divisor(stencil.axes[kZ].size),
                         static_cast<uint32_t>(rows)};
  launch(context, pack_rows, {ceil_div(rows * words_per_row, kThreads), kThreads}, images);
  launch(context, combine_runs, {ceil_div(rows * result_words, kThreads), kThreads}, images);
  return true;
}

}  // namespace thops::cuda
