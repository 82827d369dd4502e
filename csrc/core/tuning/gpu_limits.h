#pragma once

#include <cstdint>

// Where one method overtakes another, by GPU architecture. Limits that follow from a device's
// properties, such as what fits in shared memory, are computed from those instead.
namespace thops {

// The largest k for which our topk beats ATen's: one part in so many of a slice, and no more than
// `most`. Ours sorts what it selects even where ATen need not.
struct FasterTopK {
  int64_t part;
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
};

// Measured on an H100 80GB HBM3.
inline constexpr GpuLimits kHopper = {
    .architecture = 90,
    .max_pixels_to_fuse_planes = 1 << 18,
    .sorted_topk = {.part = 1, .most = INT64_MAX},
    .unsorted_topk = {.part = 16, .most = 1 << 19},
};

// Nothing here was measured. Between our own strategies a wrong guess costs little, so those are
// Hopper's. accelerate() must not slow a program down, and takes only a quarter of Hopper's range.
inline constexpr GpuLimits kUnmeasured = {
    .architecture = 0,
    .max_pixels_to_fuse_planes = 1 << 18,
    .sorted_topk = {.part = 4, .most = INT64_MAX},
    .unsorted_topk = {.part = 64, .most = 1 << 17},
};

inline constexpr GpuLimits kMeasuredGpus[] = {kHopper};

constexpr const GpuLimits& gpu_limits(int architecture) {
  for (const GpuLimits& limits : kMeasuredGpus) {
    if (limits.architecture == architecture) return limits;
  }
  return kUnmeasured;
}

}  // namespace thops
