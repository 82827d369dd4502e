#pragma once

#include <cstdint>

// Where one method overtakes another, by GPU architecture. Limits that follow from a device's
// properties, such as what fits in shared memory, are computed from those instead.
namespace thops {

// A team packs positions and counts within its slice into 16 bits, on any architecture.
inline constexpr int64_t kMaxTeamSliceLength = 1 << 15;

// The largest k for which our topk beats ATen's. Ours sorts what it selects, which ATen need not.
struct FasterTopK {
  int64_t of_bytes;  // which take ATen one pass
  int64_t of_4_bytes;
  int64_t of_other_widths;
  // For wider elements, the first raises the limit in slices too long for one block, and the second
  // lowers it in inputs too small to fill the GPU.
  int64_t of_long_slices;
  int64_t of_small_inputs;
};

struct GpuLimits {
  int architecture;  // 90 for sm_90

  // Past this, a team's 256 counters cost less than a sort.
  int64_t max_length_to_sort_bytes_for_mode;
  // Up to this, launches are most of a filter's time, and loading each plane of a window for every
  // result beats a pass of its own along z.
  int64_t max_pixels_to_fuse_planes;

  // These leave to ATen the calls that thops._bench.details.accelerate finds to lose.
  FasterTopK sorted_topk;
  FasterTopK unsorted_topk;
  int64_t max_quantiles_of_long_slices;  // each is a search of its own, while ATen sorts once
};

// Measured on an H100 80GB HBM3.
inline constexpr GpuLimits kHopper = {
    .architecture = 90,
    .max_length_to_sort_bytes_for_mode = 128,
    .max_pixels_to_fuse_planes = 1 << 18,
    .sorted_topk = {.of_bytes = 512,
                    .of_4_bytes = 4096,
                    .of_other_widths = 2048,
                    .of_long_slices = 2048,
                    .of_small_inputs = 4096},
    .unsorted_topk = {.of_bytes = 64,
                      .of_4_bytes = 1024,
                      .of_other_widths = 1024,
                      .of_long_slices = 2048,
                      .of_small_inputs = 32},
    .max_quantiles_of_long_slices = 8,
};

// Nothing here was measured. Between our own strategies a wrong guess costs little, so those are
// Hopper's. accelerate() must not slow a program down, and takes only a quarter of Hopper's range.
inline constexpr GpuLimits kUnmeasured = {
    .architecture = 0,
    .max_length_to_sort_bytes_for_mode = 128,
    .max_pixels_to_fuse_planes = 1 << 18,
    .sorted_topk = {.of_bytes = 128,
                    .of_4_bytes = 1024,
                    .of_other_widths = 512,
                    .of_long_slices = 512,
                    .of_small_inputs = 1024},
    .unsorted_topk = {.of_bytes = 16,
                      .of_4_bytes = 256,
                      .of_other_widths = 256,
                      .of_long_slices = 512,
                      .of_small_inputs = 8},
    .max_quantiles_of_long_slices = 2,
};

inline constexpr GpuLimits kMeasuredGpus[] = {kHopper};

constexpr const GpuLimits& gpu_limits(int architecture) {
  for (const GpuLimits& limits : kMeasuredGpus) {
    if (limits.architecture == architecture) return limits;
  }
  return kUnmeasured;
}

}  // namespace thops
