#include "cuda/scans/tile_shape.h"

#include <algorithm>
#include <span>

#include "cuda/primitives/block.h"
#include "cuda/primitives/slices/alignment.h"

namespace thops::cuda {
namespace {

// These were measured on an H100. Small tiles let a multiprocessor overlap their steps, but waiting
// for another tile costs more than a large one does.
constexpr int kSmallTileBytes = 16 << 10;
constexpr int kWholeTileBytes = 50 << 10;
constexpr int kTileBytes = 36 << 10;
constexpr int kLargestTileBytes = 72 << 10;

constexpr int kLineBytes = 128;
constexpr int64_t kShortestPart = kScanRadix * kScanRadix;

bool writes_indices(const ScanProblem& problem) {
  return problem.kind == ScanKind::Maximum || problem.kind == ScanKind::Minimum;
}

}  // namespace

ScanShape::ScanShape(const Context& context, const ScanProblem& problem, int state_bytes)
    : plan(problem.input.plan),
      all_outers(plan.slices / plan.output_step),
      all_inners(plan.output_step),
      levels(count_scan_levels(plan.length)) {
  const std::span dims(plan.batch, plan.batch_dims);
  std::ranges::partial_sort(dims, dims.end(), {}, &BatchDim::output_stride);
  has_dense_input = (plan.length == 1 || plan.stride == plan.output_step) &&
                    std::all_of(plan.batch, plan.batch + plan.batch_dims, [](const BatchDim& dim) {
                      return dim.input_stride == dim.output_stride;
                    });
  gathers_across = plan.interleaved();

  const int input_width = width_of(problem.input.dtype);
  const int output_width = width_of(problem.output_dtype);
  const bool is_in_place =
      input_width == output_width &&
      (!has_dense_input || lead_of(static_cast<const char*>(problem.input.data)) == 0);
  const int bytes_each =
      output_width + (is_in_place ? 0 : input_width) + (writes_indices(problem) ? 8 : 0);
  const int64_t line = kLineBytes / output_width;
  const int64_t whole_bytes = lesser(all_inners, line) * plan.length * bytes_each;
  bool is_small = has_dense_input && whole_bytes <= kSmallTileBytes;
  // Where memory runs across the slices, a tile takes whole rows or cache lines if it can.
  const int64_t row_bytes = kShortestPart * bytes_each;
  const int64_t across =
      all_inners * row_bytes <= kLargestTileBytes ? all_inners : lesser(all_inners, line);
  const int64_t bytes =
      is_small ? kSmallTileBytes
      : whole_bytes <= kWholeTileBytes
          ? kWholeTileBytes
          : std::clamp<int64_t>(across * row_bytes, kTileBytes, kLargestTileBytes);
  const int64_t to_fill = plan.slices * plan.length / context.device.multiprocessors / 4;
  // Gaps, totals and overlaps come on top, so a first try may be too large.
  for (int64_t most = bytes / bytes_each;; most = most * 3 / 4, is_small = false) {
    const int64_t abreast = is_small ? line : lesser(line, floor_pow2(most / kShortestPart));
    const int64_t least = lesser(abreast, plan.slices) * (is_small ? plan.length : kShortestPart);
    cut(lesser(std::max<int64_t>({to_fill, least, 2048}), most), abreast,
        kSectorBytes / output_width, /*may_overlap=*/!writes_indices(problem));
    stage(problem, is_in_place);
    place_totals();
    choose_threads((is_small && length % kScanRadix == 0 ? 64 : 128) / bytes_each);
    shared_bytes = shared_bytes_for<char>(with_gaps(staged_bytes) + spare_bytes) +
                   int64_t{slices.value()} * totals_pitch * state_bytes;
    if (shared_bytes <= lesser(dynamic_shared_limit(context), kLargestTileBytes * 5 / 4)) return;
  }
}

void ScanShape::choose_threads(int elements_each) {
  const int64_t all_runs = int64_t{slices.value()} * runs.value();
  const int64_t runs_each = greater<int64_t>(elements_each / lesser(length, kScanRadix),
                                             ceil_div(all_runs, kMostScanThreads));
  threads = static_cast<int>(round_up(ceil_div(all_runs, runs_each), kWarpSize));
  spare_bytes = plan.length % kScannedAtOnce == 0 ? 0 : threads * int{sizeof(int64_t)};
}

// A tile has up to `elements`. Where memory runs across the slices, it has `abreast` of them or
// more, so that it takes whole cache lines. Indices leave a tile too narrow for an overlap to pay.
void ScanShape::cut(int64_t elements, int64_t abreast, int64_t sector, bool may_overlap) {
  int64_t across =
      all_inners <= elements / kShortestPart ? all_inners : lesser(abreast, all_inners);
  int64_t down = 1;
  if (!has_dense_input && gathers_across && across == all_inners)
    down = std::clamp<int64_t>(abreast / across, 1, all_outers);
  const bool is_whole = lesser(across, abreast) * down * plan.length <= elements;
  const int64_t part = floor_pow2(greater(elements / (across * down), kShortestPart));
  length = static_cast<int>(is_whole ? plan.length : lesser(part, plan.length));
  const int64_t room = greater(elements / length, lesser(across, abreast) * down);
  const int64_t overlap =
      may_overlap && all_inners % sector != 0 && abreast >= sector ? sector - 1 : 0;
  int64_t step = all_inners;
  if (room + overlap >= all_inners) {
    across = all_inners;
    if (is_whole) down = std::clamp<int64_t>(room / across, 1, all_outers);
  } else {
    // Equal tiles leave no sliver at the end.
    const int64_t unit = lesser(abreast, sector);
    const int64_t stepped = all_inners - overlap;
    step = round_up(even_part(stepped, room / unit * unit), unit);
    across = step + overlap;
  }
  inner_step = static_cast<int>(step);
  outers = static_cast<int>(down);
  inners = Divisor(across);
  slices = Divisor(down * across);
  runs = Divisor(ceil_div(length, kScanRadix));
  tiles = ceil_div(plan.length, length);
  inner_groups = Divisor(ceil_div(all_inners - (across - step), step));
  groups = Divisor(ceil_div(all_outers, down) * inner_groups.value());
}

void ScanShape::stage(const ScanProblem& problem, bool is_in_place) {
  lines = Lines::PerPosition;
  if (inners.value() == all_inners)
    lines = tiles == 1 || outers == 1 ? Lines::One : Lines::PerOuter;
  staged_bytes = 0;
  output = add_staging(problem.output, width_of(problem.output_dtype));
  input = is_in_place ? output : add_staging(problem.input.data, width_of(problem.input.dtype));
  indices = writes_indices(problem) ? add_staging(problem.indices, sizeof(int64_t)) : Staging{};
}

Staging ScanShape::add_staging(const void* data, int width) {
  const int64_t row = all_inners * width;
  const int64_t outer = plan.length * row;
  int64_t count = 1;
  int64_t bytes = outers * (length * row);
  int64_t stride = 0;
  if (lines == Lines::PerOuter) count = outers, bytes = length * row, stride = outer;
  if (lines == Lines::PerPosition)
    count = length, bytes = int64_t{inners.value()} * width, stride = row;
  // Reversed tiles are counted from a slice's end, and the last tile of any kind may be cut.
  const int64_t steps = bytes | (lines == Lines::PerPosition ? row : outer);
  const int64_t lead = longest_lead(data, steps, 1);
  const int64_t pitch =
      lead == 0 ? bytes : bytes + kPackBytes + ((stride - bytes) & (kPackBytes - 1));
  const Staging staging{
      .width = width,
      .start = staged_bytes,
      .outer_step = static_cast<int>(
          lines == Lines::PerOuter ? pitch : length * int64_t{inners.value()} * width),
      .position_step = static_cast<int>(lines == Lines::PerPosition ? pitch : row),
      .line_pitch = static_cast<int>(pitch),
      .line_stride = stride,
      .packs = Divisor(ceil_div(lead + bytes, kPackBytes)),
      .packs_stored = Divisor(2 * greater<int64_t>(bytes / kSectorBytes, 1)),
      .is_aligned = (reinterpret_cast<uintptr_t>(data) | steps) % kSectorBytes == 0};
  staged_bytes += static_cast<int>(round_up(count * pitch + kPackBytes, 128));
  return staging;
}

void ScanShape::place_totals() {
  whole_levels = tiles == 1 ? levels : ceil_log2(runs.value()) / kLogScanRadix;
  totals_pitch = 0;
  published_starts[0] = 0;
  for (int level = 0; level < levels; ++level) {
    const int64_t unit = int64_t{kScanRadix} << kLogScanRadix * level;
    const auto own = static_cast<int>(ceil_div(length, unit));
    total_starts[level] = totals_pitch;
    totals_pitch += own + (own - 1) / kScanRadix;
    published_starts[level + 1] =
        published_starts[level] + (level < whole_levels ? 0 : (tiles - 1) * length / unit);
  }
  if (levels > 0) totals_pitch |= 1;
}

}  // namespace thops::cuda
