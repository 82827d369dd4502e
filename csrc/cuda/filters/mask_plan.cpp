#include "cuda/filters/mask_plan.h"

#include <algorithm>
#include <bit>

#include "core/cache/memo.h"
#include "cuda/filters/bricks.h"
#include "cuda/primitives/block.h"

namespace thops::cuda {
namespace {

// Past this many cells sorted for each result, bisection is faster.
constexpr int kMaxCellsPerResult = 2000;

struct TileChoice {
  int threads = 0;
  int outputs[kAxes] = {1, 1, 1};
  int fold = 0;  // of a signal
};

NearBorder near_border(Border border, int size) {
  const auto source = [&](int position) {
    return static_cast<int>(source_of(border, size, position));
  };
  const bool is_mirror = border == Border::Reflect || border == Border::Symmetric;
  const int slope = is_mirror ? -1 : border == Border::Circular;
  return {size, slope, source(-1) + slope, source(size) - slope * size};
}

MaskPlan completed(const Stencil& stencil, const TileChoice& choice, int element_bytes,
                   int sort_bytes) {
  MaskPlan plan{};
  plan.stencil = stencil;
  plan.threads = choice.threads;
  plan.cells = 1;
  plan.is_near = true;
  plan.blocks = stencil.images.count();
  for (int a = 0; a < kAxes; ++a) {
    const Axis& axis = stencil.axes[a];
    plan.borders[a] = near_border(stencil.border, static_cast<int>(axis.size));
    plan.is_near &= axis.reach() < axis.size;
    plan.grid[a] = plan.outputs[a] = choice.outputs[a];
    plan.spans[a] = axis.window;
    plan.tiles[a] = Divisor(ceil_div(axis.size, choice.outputs[a]));
    plan.extents[a] = Divisor(choice.outputs[a] + axis.window - 1);
    plan.cells *= static_cast<int>(plan.extents[a].value());
    plan.blocks *= plan.tiles[a].value();
  }
  plan.is_signal = choice.fold != 0;
  if (plan.is_signal) {
    const int window = stencil.axes[kX].window;
    const int last = choice.outputs[kX] - 1;
    plan.spans[kY] = static_cast<int>(ceil_div(window, choice.fold));
    plan.grid[kX] = plan.spans[kX] = static_cast<int>(ceil_div(window, plan.spans[kY]));
    plan.grid[kY] = last / window * plan.spans[kY] + last % window / plan.grid[kX] + 1;
    plan.window = Divisor(window);
    plan.fold = Divisor(plan.grid[kX]);
    plan.rows_per_window = Divisor(plan.spans[kY]);
  }
  plan.row_runs = Divisor(ceil_div(plan.grid[kY], kMaskRows));
  plan.column_runs = Divisor(ceil_div(plan.grid[kX], kMaskColumns));
  const int64_t entries[kAxes] = {plan.grid[kZ] == 1 ? 0 : plan.grid[kZ],
                                  round_up(plan.grid[kY], kMaskRows) + plan.is_signal,
                                  plan.grid[kX]};
  for (int a = 0; a < kAxes; ++a)
    plan.table_starts[a + 1] =
        plan.table_starts[a] + static_cast<int>(round_up(entries[a], kWarpSize));

  // The tables take the place of the sort's memory, behind the sorted indices.
  const int capacity = choice.threads * kCellsPerThread;
  const int64_t group_bytes = int64_t{plan.table_starts[kAxes]} * kPlacesPerGroup / 8;
  const int64_t indices = int64_t{capacity} * sizeof(uint16_t);
  const int64_t room =
      greater<int64_t>(int64_t{sort_bytes} * choice.threads - indices,
                       element_bytes == 8 ? 0 : capacity * dev_knob("DEV_ROOM", 5));
  // The median of noise lies near the tile's middle place, where a round had better not end.
  const int64_t groups = ceil_div(plan.cells, kPlacesPerGroup);
  int64_t per_round = 1;
  for (const int sixteenths : {2, 3, 5, 10}) {
    const int64_t count = ceil_div(groups * sixteenths, 16);
    if (count * group_bytes <= room) per_round = count;
  }
  plan.groups_per_round = static_cast<int>(per_round);
  plan.shared_bytes =
      (capacity + capacity / kWarpSize) * greater(element_bytes, 4) +
      greater<int64_t>(int64_t{sort_bytes} * choice.threads, indices + per_round * group_bytes);
  return plan;
}

// In instructions of single threads.
double cost_of(const Context& context, const MaskPlan& plan, int element_bytes) {
  constexpr double kVisited = 0.65;  // of the places, until the last result is found
  const int runs =
      static_cast<int>(plan.grid[kZ] * plan.row_runs.value() * plan.column_runs.value());
  const double batches = static_cast<double>(ceil_div(runs, plan.threads));
  const double results = static_cast<double>(round_up(runs, kWarpSize)) * kMaskRows * kMaskColumns;
  const double sorting = plan.threads * kCellsPerThread * (90.0 + 90 * element_bytes);
  const double tables = batches * kVisited * plan.cells * (30 + 1.6 * plan.table_starts[kAxes]);
  const double counting = results * (160 + kVisited * plan.cells / 4);
  const double slowdown = plan.threads == kMaxBlockThreads ? 1.25 : 1;
  const int64_t idle = resident_threads(context) / 4 / plan.threads;
  return (sorting + tables + counting) * slowdown * static_cast<double>(plan.blocks + idle);
}

TileChoice cheapest_tile(const Context& context, const Stencil& stencil, int element_bytes,
                         int sort_bytes) {
  const auto& [z, y, x] = stencil.axes;
  TileChoice best;
  double least = 0;
  const auto consider = [&](const TileChoice& choice) {
    const MaskPlan plan = completed(stencil, choice, element_bytes, sort_bytes);
    const double cost = cost_of(context, plan, element_bytes);
    const int64_t results = int64_t{plan.outputs[kZ]} * plan.outputs[kY] * plan.outputs[kX];
    if (plan.shared_bytes > dynamic_shared_limit(context) ||
        plan.cells > kMaxCellsPerResult * results)
      return;
    if (best.threads == 0 || cost < least) best = choice, least = cost;
  };
  // The most results along an axis that fit beside so many other cells, in tiles of equal size.
  const auto most_along = [](const Axis& axis, int64_t cells) {
    const int64_t most = cells - axis.window + 1;
    return most <= 0 ? 0 : static_cast<int>(ceil_div(axis.size, ceil_div(axis.size, most)));
  };
  const auto next = [](int outputs) {
    return outputs + (outputs < 32 ? lesser(outputs, 2) : std::bit_floor(0U + outputs) / 4);
  };
  for (int threads = 64; threads <= kMaxBlockThreads; threads *= 2) {
    if (threads != dev_knob("DEV_THREADS", threads)) continue;  // DEV
    const int capacity = threads * kCellsPerThread;
    if (const int length = most_along(x, capacity);
        length > 0 && stencil.window_count() == x.window) {
      for (const int fold : {32, 64, 128}) consider({threads, {1, 1, length}, fold});
    }
    for (int depth = 1; depth <= lesser<int64_t>(z.size, 32); depth = next(depth)) {
      for (int width = 1; width <= 256; width = next(width)) {
        const int columns = most_along(x, int64_t{width} + x.window - 1);
        const int64_t per_row = (int64_t{depth} + z.window - 1) * (columns + x.window - 1);
        const int64_t most = lesser<int64_t>(capacity / per_row - y.window + 1, 256);
        // Rows come in runs, and their entries in warps.
        for (const int64_t height :
             {most, most / kMaskRows * kMaskRows, most / kWarpSize * kWarpSize}) {
          if (height > 0)
            consider({threads, {depth, most_along(y, height + y.window - 1), columns}, 0});
        }
        if (width >= x.size) break;
      }
    }
  }
  return best;
}

}  // namespace

std::optional<MaskPlan> plan_masks(const Context& context, const Stencil& given, int element_bytes,
                                   int sort_bytes) {
  Stencil stencil = given;
  auto& [z, y, x] = stencil.axes;
  if (greater(greater(z.size, y.size), x.size) > 1 << 30) return std::nullopt;
  // A window along one axis is a signal's, and the channels of an HWC image are a batch.
  for (int turn = 0; turn < 2 && x.window == 1; ++turn) std::rotate(&z, &x, &x + 1);
  const int64_t facts[] = {z.size,
                           y.size,
                           x.size,
                           z.window,
                           y.window,
                           x.window,
                           stencil.images.count(),
                           element_bytes,
                           dev_knob("DEV_EPOCH", 0),  // DEV
                           context.device.multiprocessors,
                           context.device.shared_bytes_per_block};
  static const Memo<TileChoice> chosen(1024);
  const TileChoice choice = *chosen.get(bytes_as_key(facts, std::size(facts)), [&] {
    return cheapest_tile(context, stencil, element_bytes, sort_bytes);
  });
  if (choice.threads == 0) return std::nullopt;
  if (dev_knob("DEV_SHOW", 0))
    printf("   [t%d %dx%dx%d f%d]", choice.threads, choice.outputs[0], choice.outputs[1],
           choice.outputs[2], choice.fold),
        fflush(stdout);  // DEV
  return completed(stencil, choice, element_bytes, sort_bytes);
}

}  // namespace thops::cuda
