// Adds each amount to its source, in the row-major order of the amounts. A warp owns the totals of
// a patch, in shared memory, and reads through the pixels whose windows reach it. So the cost
// follows that halo, and not the windows' elements.
#include "cuda/filters/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kInFlight = 8;  // loads of a lane
constexpr int kWarps = 4;
constexpr int kLanesPerStep = 6;
constexpr int kLogLargestPatch = 11;

struct Patches {
  int logs[kAxes];  // of a patch's sides
  Divisor counts[kAxes];
  Divisor width;  // of the image
  Divisor height;
  uint32_t count;

  THOPS_INLINE int log_pixels() const { return logs[kZ] + logs[kY] + logs[kX]; }
};

// The pixels along an axis that may send to a patch: `count` of them from `first`, around the
// image. A pixel whose windows wrap sees its senders from the farthest before it on.
struct Senders {
  int first;
  int count;
};

__device__ __forceinline__ Senders senders_along(const Axis& axis, bool wraps, int start,
                                                 int side) {
  const int size = static_cast<int>(axis.size);
  const int end = min(start + side, size) + axis.reach();
  const int first = start - axis.reach();
  if (wraps) return 2 * axis.reach() + 1 < size ? Senders{first, end - first} : Senders{0, size};
  return {max(first, 0), min(end, size) - max(first, 0)};
}

template <class Work, bool Wraps, bool IsFlat>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    add_to_patches(const __grid_constant__ ScatterProblem problem,
                   const __grid_constant__ Patches patches) {
  const Stencil& stencil = problem.stencil;
  const int lane = threadIdx.x % kWarpSize;
  uint32_t rest = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (rest >= patches.count) return;
  const int pixels = 1 << patches.log_pixels();
  Work* totals = SharedArena().take<Work>(0) + threadIdx.x / kWarpSize * pixels;
  for (int i = lane; i < pixels; i += kWarpSize) totals[i] = 0;
  __syncwarp();

  int starts[kAxes];
  int sizes[kAxes];
  Senders senders[kAxes];
#pragma unroll
  for (int a = kX; a >= kZ; --a) {
    const Axis& axis = stencil.axes[a];
    starts[a] = patches.counts[a].split(rest) << patches.logs[a];
    sizes[a] = static_cast<int>(axis.size);
    senders[a] = senders_along(axis, Wraps, starts[a], 1 << patches.logs[a]);
  }
  int64_t image = stencil.images.locate(rest).output;
  // A flat patch and its senders lie in one plane.
  constexpr int kFirstAxis = IsFlat ? kY : kZ;
  if (IsFlat) image += starts[kZ] * stencil.axes[kZ].output_stride;
  const Work* amounts = static_cast<const Work*>(problem.amounts) + image;
  const int64_t* sources = problem.sources + image;

  // A lane steps on by a warp, with no division.
  const int columns = senders[kX].count;
  const int rows = senders[kY].count;
  const int steps[kAxes] = {kWarpSize / columns / rows, kWarpSize / columns % rows,
                            kWarpSize % columns};
  int at[kAxes] = {lane / columns / rows, lane / columns % rows, lane % columns};
  for (int left = senders[kZ].count * rows * columns; left > 0; left -= kInFlight * kWarpSize) {
    int64_t distances[kInFlight];
    Work sent[kInFlight];
    uint32_t offsets[kInFlight];
    int positions[kInFlight][kAxes];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      offsets[i] = 0;
#pragma unroll
      for (int a = kFirstAxis; a <= kX; ++a) {
        int pixel = positions[i][a] = senders[a].first + at[a];
        if (Wraps) pixel += pixel < 0 ? sizes[a] : (pixel < sizes[a] ? 0 : -sizes[a]);
        offsets[i] = offsets[i] * sizes[a] + pixel;
      }
      const bool exists = i * kWarpSize + lane < left;
      distances[i] = exists ? __ldg(sources + offsets[i]) : kFromConstant;
      sent[i] = exists ? __ldg(amounts + offsets[i]) : 0;
      at[kX] += steps[kX];
      at[kY] += steps[kY] + (at[kX] >= columns);
      at[kZ] += steps[kZ] + (at[kY] >= rows);
      at[kX] -= at[kX] >= columns ? columns : 0;
      if (!IsFlat) at[kY] -= at[kY] >= rows ? rows : 0;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t z = offsets[i] + static_cast<uint32_t>(distances[i]);
      const uint32_t x = patches.width.split(z) - starts[kX];
      const uint32_t y = (IsFlat ? z : patches.height.split(z)) - starts[kY];
      z = IsFlat ? 0 : z - starts[kZ];
      bool is_ours = distances[i] != kFromConstant &&
                     (z >> patches.logs[kZ] | y >> patches.logs[kY] | x >> patches.logs[kX]) == 0;
      if constexpr (Wraps) {
        // A pixel may come up on both sides of a patch, and counts on the side of its source.
        const uint32_t in_patch[kAxes] = {z, y, x};
#pragma unroll
        for (int a = kFirstAxis; a < kAxes; ++a) {
          const int reach = stencil.axes[a].reach();
          is_ours &= 2 * reach + 1 >= sizes[a] ||
                     abs(static_cast<int>(starts[a] + in_patch[a]) - positions[i][a]) <= reach;
        }
      }
      if (!__any_sync(kAllLanes, is_ours)) continue;
      const uint32_t target = (z << patches.logs[kY] | y) << patches.logs[kX] | x;
      // The first lane with a target adds the amounts of them all.
      const uint32_t sharers = __match_any_sync(kAllLanes, is_ours ? target : ~0U);
      const bool adds = is_ours && (sharers & ((1U << lane) - 1)) == 0;
      Work total = adds ? totals[target] + sent[i] : 0;
      uint32_t later = adds ? sharers >> lane >> 1 : 0;
#pragma unroll 1
      for (int done = 0; __any_sync(kAllLanes, later != 0);
           done += kLanesPerStep, later >>= kLanesPerStep) {
#pragma unroll
        for (int step = 0; step < kLanesPerStep; ++step) {
          const Work amount = __shfl_down_sync(kAllLanes, sent[i], done + step + 1);
          if ((later >> step & 1) != 0) total += amount;
        }
      }
      if (adds) totals[target] = total;
      __syncwarp();
    }
  }

  Work* results = static_cast<Work*>(problem.totals) + image;
#pragma unroll 4
  for (int i = lane; i < pixels; i += kWarpSize) {
    const int x = starts[kX] + (i & ((1 << patches.logs[kX]) - 1));
    const int y = starts[kY] + (i >> patches.logs[kX] & ((1 << patches.logs[kY]) - 1));
    const int z = starts[kZ] + (i >> (patches.logs[kX] + patches.logs[kY]));
    if (z < sizes[kZ] && y < sizes[kY] && x < sizes[kX])
      results[((IsFlat ? 0 : z) * sizes[kY] + y) * sizes[kX] + x] = totals[i];
  }
}

}  // namespace

bool scatter_by_warps(Context& context, const ScatterProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const int64_t image_pixels = stencil.pixels() / stencil.images.count();
  if (image_pixels > 1 << 30) return false;
  // Each step doubles the side with the largest share of halo, and rows start long.
  const int log_pixels =
      std::clamp(ceil_log2(stencil.pixels() / resident_threads(context) * kWarpSize), 6,
                 kLogLargestPatch - problem.works_in_double);
  Patches patches{};
  while (patches.log_pixels() < log_pixels) {
    int best = -1;
    double most = -1;
    for (int a = kX; a >= kZ; --a) {
      const double halo = stencil.axes[a].window - 1.0 + (a == kX ? 8 : 0);
      const double share = halo / (1 << patches.logs[a]);
      if (1 << patches.logs[a] < stencil.axes[a].size && share > most) best = a, most = share;
    }
    if (best < 0) break;
    ++patches.logs[best];
  }
  int64_t count = stencil.images.count();
  for (int a = 0; a < kAxes; ++a) {
    patches.counts[a] = Divisor(ceil_div(stencil.axes[a].size, 1 << patches.logs[a]));
    count *= patches.counts[a].value();
  }
  if (count > 1 << 30) return false;
  patches.count = count;
  patches.width = Divisor(stencil.axes[kX].size);
  patches.height = Divisor(stencil.axes[kY].size);
  with_work_type(problem.works_in_double, [&](auto work) {
    const int64_t shared_bytes = int64_t{kWarps * sizeof work} << patches.log_pixels();
    using Work = decltype(work);
    const bool is_flat = patches.logs[kZ] == 0 && stencil.axes[kZ].window == 1;
    auto kernel = is_flat ? add_to_patches<Work, false, true> : add_to_patches<Work, false, false>;
    if (stencil.border == Border::Circular) kernel = add_to_patches<Work, true, false>;
    launch(context, kernel, {ceil_div(count, kWarps), kWarps * kWarpSize, shared_bytes}, problem,
           patches);
  });
  return true;
}

}  // namespace thops::cuda
