#pragma once

#include <cstdint>

// Where one method overtakes another, by GPU architecture. Limits that follow from a device's
// properties, such as what fits in shared memory, are computed from those instead.
namespace thops {

// The largest k for which our topk beats ATen's: one part in so many of a slice, and no more than
// `most`. Ours sorts what it selects, which ATen need not, and its merges lose to a radix sort of
// many narrow keys.
struct FasterTopK {
  int64_t part_if_wide;
  int64_t part_if_narrow;  // of 1 or 2 bytes
  int64_t most;
};

struct GpuLimits {
  int architecture;  // 90 for sm_90

  // Up to this, launches are most of a filter's time, and loading each plane of a window for every
  // result beats a pass of its own along z.
  int64_t max_pixels_to_fuse_planes;

  // These leave to ATen the calls that thops._bench.details.accelerate finds to lose.
  FasterTopK sorted_topk;
  FasterTopK unsorted_topk;
  int64_t max_quantiles;  // past this, one sort of a whole slice costs less
};

// Measured on an H100 80GB HBM3.
inline constexpr GpuLimits kHopper = {
    .architecture = 90,
    .max_pixels_to_fuse_planes = 1 << 18,
    .sorted_topk = {.part_if_wide = 2, .part_if_narrow = 4, .most = 1 << 20},
    .unsorted_topk = {.part_if_wide = 16, .part_if_narrow = 16, .most = 1 << 19},
    .max_quantiles = 4096,
};

// Nothing here was measured. Between our own strategies a wrong guess costs little, so those are
// Hopper's. accelerate() must not slow a program down, and takes only a quarter of Hopper's range.
inline constexpr GpuLimits kUnmeasured = {
    .architecture = 0,
    .max_pixels_to_fuse_planes = 1 << 18,
    .sorted_topk = {.part_if_wide = 8, .part_if_narrow = 16, .most = 1 << 18},
    .unsorted_topk = {.part_if_wide = 64, .part_if_narrow = 64, .most = 1 << 17},
    .max_quantiles = 1024,
};

inline constexpr GpuLimits kMeasuredGpus[] = {kHopper};

constexpr const GpuLimits& gpu_limits(int architecture) {
  for (const GpuLimits& limits : kMeasuredGpus) {
    if (limits.architecture == architecture) return limits;
  }
  return kUnmeasured;
}

}  // namespace thops
