#include "cuda/filters/mask_plan.h"

#include <algorithm>
#include <bit>

#include "core/cache/memo.h"
#include "cuda/primitives/block.h"

namespace thops::cuda {
namespace {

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

int64_t product(const int (&sides)[kAxes]) {
  return int64_t{sides[kZ]} * sides[kY] * sides[kX];
}

// The most results along an axis that are no more than `most`, in tiles of equal size.
int evened(const Axis& axis, int64_t most) {
  return most <= 0 ? 0 : static_cast<int>(even_part(axis.size, most));
}

class MaskPlanner {
 public:
  MaskPlanner(const Context& context, const Stencil& stencil, int element_bytes, Sorted sorted)
      : context_(context),
        stencil_(stencil),
        element_bytes_(element_bytes),
        has_bracket_(sorted == Sorted::Bracket) {}

  MaskPlan completed(const TileChoice& choice) const {
    MaskPlan plan{};
    plan.stencil = stencil_;
    plan.threads = choice.threads;
    plan.pixels = plan.cells = 1;
    plan.is_near = true;
    plan.blocks = stencil_.images.count();
    for (int a = 0; a < kAxes; ++a) {
      const Axis& axis = stencil_.axes[a];
      const int outputs = choice.outputs[a];
      plan.borders[a] = near_border(stencil_.border, static_cast<int>(axis.size));
      plan.is_near &= axis.reach() < axis.size;
      plan.grid[a] = plan.outputs[a] = outputs;
      plan.spans[a] = has_bracket_ ? lesser(axis.window, outputs) : axis.window;
      plan.tiles[a] = Divisor(ceil_div(axis.size, outputs));
      plan.reaches[a] = Divisor(outputs + axis.window - 1);
      plan.extents[a] = Divisor(outputs + plan.spans[a] - 1);
      plan.pixels *= outputs + axis.window - 1;
      plan.cells *= outputs + plan.spans[a] - 1;
      plan.blocks *= plan.tiles[a].value();
    }
    if (choice.fold != 0) fold_signal(plan, choice.fold);
    plan.row_runs = Divisor(ceil_div(plan.grid[kY], kMaskRows));
    plan.column_runs = Divisor(ceil_div(plan.grid[kX], kMaskColumns));
    const int64_t entries[kAxes] = {plan.grid[kZ] == 1 ? 0 : plan.grid[kZ],
                                    round_up(plan.grid[kY], kMaskRows) + plan.is_signal,
                                    plan.grid[kX]};
    for (int a = 0; a < kAxes; ++a)
      plan.table_starts[a + 1] =
          plan.table_starts[a] + static_cast<int>(round_up(entries[a], kWarpSize));
    lay_out_memory(plan);
    plan.cost = cost_of(plan);
    return plan;
  }

  TileChoice cheapest() const {
    const auto& [z, y, x] = stencil_.axes;
    TileChoice best;
    double least = 0;
    const auto consider = [&](const TileChoice& choice) {
      if (product(choice.outputs) == 0) return;
      const MaskPlan plan = completed(choice);
      if (plan.shared_bytes > dynamic_shared_limit(context_) || plan.cells > UINT16_MAX ||
          plan.blocks > INT32_MAX)
        return;
      if (best.threads == 0 || plan.cost < least) best = choice, least = plan.cost;
    };
    const auto next = [](int outputs) {
      return outputs + (outputs < 32 ? lesser(outputs, 2) : std::bit_floor(0U + outputs) / 4);
    };
    for (int threads = has_bracket_ ? kFewestBracketThreads : kFewestMaskThreads;
         threads <= kMaxBlockThreads; threads *= 2) {
      const int64_t pixels = most_pixels(threads);
      if (stencil_.window_count() == x.window) {
        for (const int fold : {32, 64, 128})
          consider({threads, {1, 1, evened(x, pixels - x.window + 1)}, fold});
      }
      for (int depth = 1; depth <= lesser<int64_t>(z.size, 32); depth = next(depth)) {
        for (int width = 1; width <= 256; width = next(width)) {
          const int columns = evened(x, width);
          const int64_t per_row = (int64_t{depth} + z.window - 1) * (columns + x.window - 1);
          const int64_t most = lesser<int64_t>(pixels / per_row - y.window + 1, 256);
          // Rows come in runs, and their entries in warps.
          for (const int64_t height :
               {most, most / kMaskRows * kMaskRows, most / kWarpSize * kWarpSize})
            consider({threads, {depth, evened(y, height), columns}, 0});
          if (width >= x.size) break;
        }
      }
    }
    return best;
  }

 private:
  // With room to spare, the search for a bracket can stop after a few digits.
  int64_t most_pixels(int threads) const {
    const int capacity = threads * kCellsPerThread;
    if (!has_bracket_) return capacity;
    return stencil_.window_count() + (element_bytes_ == 1 ? capacity : capacity * 15 / 16);
  }

  int sorted_cells(const MaskPlan& plan) const {
    return plan.pixels - (has_bracket_ ? static_cast<int>(stencil_.window_count()) - 1 : 0);
  }

  static void fold_signal(MaskPlan& plan, int fold) {
    const int window = plan.spans[kX];
    const int last = plan.outputs[kX] - 1;
    plan.is_signal = true;
    plan.spans[kY] = static_cast<int>(ceil_div(window, fold));
    plan.grid[kX] = plan.spans[kX] = static_cast<int>(ceil_div(window, plan.spans[kY]));
    plan.grid[kY] = last / window * plan.spans[kY] + last % window / plan.grid[kX] + 1;
    plan.window = Divisor(window);
    plan.fold = Divisor(plan.grid[kX]);
    plan.rows_per_window = Divisor(plan.spans[kY]);
  }

  // The tables take the place of the sort's memory, behind the sorted indices.
  void lay_out_memory(MaskPlan& plan) const {
    const int64_t capacity = int64_t{plan.threads} * kCellsPerThread;
    const int64_t group_bytes = int64_t{plan.table_starts[kAxes]} * kPlacesPerGroup / 8;
    const int64_t indices = shared_bytes_for<uint16_t>(capacity);
    const int64_t sorting = greater(int64_t{kSortBytes} * plan.threads,
                                    has_bracket_ ? shared_bytes_for<int>(plan.cells) : 0);
    const int64_t room =
        greater(sorting - indices, element_bytes_ == 8 || has_bracket_ ? 0 : 5 * capacity);
    // The median of noise lies near the tile's middle place, where a round had better not end.
    const int64_t groups = ceil_div(sorted_cells(plan), kPlacesPerGroup);
    int64_t per_round = 1;
    for (const int sixteenths : {2, 3, 5, 10}) {
      const int64_t count = ceil_div(groups * sixteenths, 16);
      if (count * group_bytes <= room) per_round = count;
    }
    plan.groups_per_round = static_cast<int>(per_round);
    plan.shared_bytes = (capacity + capacity / kWarpSize) * greater(element_bytes_, 4) +
                        greater(sorting, indices + per_round * group_bytes) +
                        (has_bracket_ ? indices + shared_bytes_for<int>(product(plan.outputs)) : 0);
  }

  double cost_of(const MaskPlan& plan) const {
    constexpr double kVisited = 0.65;  // of the places, until the last result is found
    const double places = kVisited * sorted_cells(plan);
    const int64_t runs = int64_t{plan.grid[kZ]} * plan.row_runs.value() * plan.column_runs.value();
    const double batches = static_cast<double>(ceil_div(runs, plan.threads));
    // Too few warps leave their latencies bare, and are no faster than more would be.
    const double results =
        greater(static_cast<double>(round_up(runs, kWarpSize)), 0.4 * plan.threads) * kMaskRows *
        kMaskColumns;
    const double sorting = plan.threads * kCellsPerThread * (90.0 + 90 * element_bytes_);
    const double tables = batches * places * (30 + 1.6 * plan.table_starts[kAxes]);
    const double counting = results * (160 + places / 4);
    const double bracketing =
        has_bracket_ ? (element_bytes_ == 1 ? 120.0 : 180.0) * plan.pixels + 150 * results : 0;
    // These factors are fitted to times on an H100.
    const double slowdown = (plan.threads <= 128 ? 1.25 : 1) *
                            (plan.threads == kMaxBlockThreads ? 1.1 : 1) *
                            (has_bracket_ ? (plan.is_signal ? 1.35 : 1.2) : 1);
    const int64_t idle = resident_threads(context_) / 4 / plan.threads;
    return (sorting + tables + counting + bracketing) * slowdown *
           static_cast<double>(plan.blocks + idle);
  }

  const Context& context_;
  const Stencil& stencil_;
  int element_bytes_;
  bool has_bracket_;
};

}  // namespace

std::optional<MaskPlan> plan_masks(const Context& context, const Stencil& given, int element_bytes,
                                   Sorted sorted) {
  Stencil stencil = given;
  auto& [z, y, x] = stencil.axes;
  if (greater(greater(z.size, y.size), greater(x.size, stencil.window_count())) > 1 << 30)
    return std::nullopt;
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
                           static_cast<int64_t>(sorted),
                           context.device.multiprocessors,
                           context.device.shared_bytes_per_block};
  const MaskPlanner planner(context, stencil, element_bytes, sorted);
  static const Memo<TileChoice> chosen(1024);
  const TileChoice choice =
      *chosen.get(bytes_as_key(facts, std::size(facts)), [&] { return planner.cheapest(); });
  if (choice.threads == 0) return std::nullopt;
  return planner.completed(choice);
}

}  // namespace thops::cuda
