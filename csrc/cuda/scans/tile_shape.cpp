#include "cuda/scans/tile_shape.h"

#include <bit>

#include "cuda/primitives/block.h"

namespace thops::cuda {

ScanShape::ScanShape(const SlicePlan& plan, int most_threads)
    : levels(count_scan_levels(plan.length)), level_starts{} {
  constexpr int kUsualThreads = kScanRadix * kScanRadix;
  const bool writes_across = plan.slices > 1 && plan.batch[0].output_stride < plan.output_step;
  const int64_t abreast =
      plan.interleaved() || writes_across ? lesser<int64_t>(plan.batch[0].size, kWarpSize) : 1;
  const int64_t threads = abreast > kScanRadix ? most_threads : kUsualThreads;
  const int64_t most_runs =
      greater<int64_t>(std::bit_floor<uint64_t>(threads / abreast), kScanRadix);
  runs = Divisor(lesser(ceil_div(plan.length, kScanRadix), most_runs));
  const int64_t length = int64_t{runs.value()} * kScanRadix;
  tiles = ceil_div(plan.length, length);
  const int64_t fitting = lesser(
      greater<int64_t>(lesser(threads, abreast * runs.value()), kUsualThreads) / runs.value(),
      plan.slices);
  // A tile that ends within a row of a narrow matrix would share its sectors with the next.
  slices =
      Divisor(fitting > abreast && abreast < kWarpSize ? fitting / abreast * abreast : fitting);
  groups = Divisor(ceil_div(plan.slices, slices.value()));

  const auto walk = [&](bool is_dense, bool is_across) {
    if (is_dense && tiles == 1) return Walk::Flat;
    return is_across ? Walk::Across : Walk::Along;
  };
  input_walk = walk(plan.has_dense_input_rows(), plan.interleaved());
  output_walk = walk(plan.has_dense_output_rows(), writes_across);
  const bool is_flat = input_walk == Walk::Flat || output_walk == Walk::Flat;
  pitch = static_cast<int>(is_flat ? plan.length : lesser(length, plan.length) | 1);

  // A tile needs none from the levels whose parents it holds whole.
  for (int level = 1; level < levels; ++level) {
    const int64_t unit = int64_t{kScanRadix} << kLogScanRadix * level;
    const bool is_passed_on = tiles > 1 && unit > length / kScanRadix;
    level_starts[level + 1] =
        level_starts[level] + (is_passed_on ? ceil_div(tiles * length, unit) : 0);
  }
}

int ScanShape::threads() const {
  return static_cast<int>(round_up(int64_t{slices.value()} * runs.value(), kWarpSize));
}

}  // namespace thops::cuda
