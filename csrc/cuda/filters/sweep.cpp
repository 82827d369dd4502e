#include "cuda/filters/sweep.h"

#include <bit>
#include <limits>
#include <utility>

#include "core/filters/rank.h"
#include "cuda/primitives/block.h"

namespace thops::cuda {
namespace {

constexpr int kBlock = LongWindow::kBlock;
constexpr double kReadCost = 4;   // shared memory serves a warp while four instructions issue
constexpr double kByteCost = 10;  // in device memory

class SweepPlanner {
 public:
  SweepPlanner(const Context& context, const Sweep& sweep, const Arrangement& arrangement)
      : context_(context), sweep_(sweep), arrangement_(arrangement) {}

  std::optional<TileLayout> tile() const {
    const auto is_long = [&](int a) { return LongWindow::is_long(window(a)); };
    if (is_long(kZ)) return std::nullopt;
    return choose_tile(context_, arrangement_,
                       {.input_bytes = sweep_.input_bytes,
                        .cell_bytes = sweep_.cell_bytes,
                        .lanes = sweep_.lanes,
                        .folds_planes = arrangement_.has_planes,
                        .registers = registers(),
                        .width_multiple = is_long(kX) ? alignment(kX) : 8,
                        .longest_run = is_long(kY) ? alignment(kY) : kBlock,
                        .shortest_run = is_long(kY) ? alignment(kY) : 1,
                        .extra_bytes = [&](const TileLayout& tile) { return extra_bytes(tile); },
                        .cost = [&](const TileLayout& tile) { return tile_cost(tile); }});
  }

  // The arrangement is one of signals.
  std::optional<TileLayout> piece() const {
    const int64_t size = arrangement_.axes[kY].size;
    const int64_t span = int64_t{rows_in_flight()} * kWarpSize;
    std::optional<TileLayout> best;
    for (BlockChoice choice : block_choices(context_, registers())) {
      const int64_t room = (choice.block.shared_bytes - weight_bytes()) / sweep_.cell_bytes *
                           (shares(kY) ? 13 : 16) / 16;
      const int64_t longest =
          (room / span * span - window(kY) - kBlock) / alignment(kY) * alignment(kY);
      if (longest <= 0) continue;
      TileLayout layout{.is_signal = true};
      layout.height = static_cast<int>(round_up(even_part(size, longest), alignment(kY)));
      const auto results = static_cast<int>(round_up(lesser<int64_t>(size, layout.height), kBlock));
      layout.rows = static_cast<int>(round_up(results + window(kY) - 1, span));
      layout.block = choice.block;
      // Short rows make more and smaller blocks.
      while (layout.block.threads > 64 && layout.block.threads * kBlock > results &&
             layout.block.per_multiprocessor > 2) {
        layout.block.threads /= 2;
        layout.block.per_multiprocessor *= 2;
      }
      layout.block.shared_bytes =
          weight_bytes() + int64_t{sweep_.cell_bytes} * (layout.rows + scratch_cells(kY, results));
      const int64_t tiles = count_tiles(arrangement_, layout, sweep_.lanes);
      if (layout.block.shared_bytes > choice.block.shared_bytes || tiles > 1 << 29) continue;
      choice.block = layout.block;
      layout.cost =
          cost_per_pixel(context_, arrangement_, choice, tiles,
                         layout.rows * (4.0 + 6 * sweep_.lanes) +
                             round_up(results, kBlock * kWarpSize) *
                                 (pass_cost(kY, kBlock) + 2 * kReadCost + 4 * sweep_.lanes));
      if (!best || layout.cost < best->cost) best = layout;
    }
    return best;
  }

  SweepQueue::Launch launch_of(const TileLayout& layout) const {
    const Bricks& ends = sweep_.arguments.bricks;
    SweepArguments arguments = sweep_.arguments;
    arguments.bricks = make_bricks(arrangement_, layout, ends.input, ends.output, ends.constant);
    arguments.stacked_rows = Divisor(layout.rows);
    arguments.stacked_columns = Divisor(int64_t{layout.slots} * layout.depth * layout.width);
    for (int a = 0; a < kAxes; ++a) {
      arguments.weights[a] = sweep_.arguments.weights[arrangement_.own_axes[a]];
      arguments.inline_starts[a] = sweep_.arguments.inline_starts[arrangement_.own_axes[a]];
    }
    GeneratedFilter filter(layout.is_signal ? "sweep_signal" : "sweep_tile", "SweepArguments");
    TileLayout described = layout;
    described.run = lesser(layout.run, kBlock);
    describe_tile(filter, arrangement_, described, rows_in_flight());
    filter.set_type("Rule", sweep_.rule);
    filter.set("kWeighsZ", weighing(kZ));
    filter.set("kWeighsY", weighing(kY));
    filter.set("kWeighsX", weighing(kX));
    filter.set("kRunX", run_along_x(layout));
    if (layout.is_signal) {
      filter.set("kIsDense", arrangement_.axes[kY].stride == 1);
      filter.set("kIsDenseOutput", arrangement_.axes[kY].output_stride == 1);
    }
    return {std::move(filter), count_tiles(arrangement_, layout, sweep_.lanes), layout.block,
            arguments};
  }

 private:
  int window(int a) const { return arrangement_.axes[a].window; }
  bool weighs(int a) const { return contains(sweep_.weighted, arrangement_.own_axes[a]); }
  const char* weighing(int a) const {
    if (!weighs(a)) return "Weighing::None";
    return sweep_.skips_zeros ? "Weighing::SkippingZeros" : "Weighing::All";
  }

  bool shares(int a) const { return !weighs(a) && LongWindow::is_long(window(a)); }
  int registers() const { return sweep_.cell_bytes == 8 ? 128 : 64; }
  int rows_in_flight() const { return kLoadsInFlight / sweep_.lanes; }

  static int run_along_x(const TileLayout& layout) {
    return layout.width % kBlock == 0 ? kBlock : 8;
  }

  // Where the order matters, the groups of every level count from the start of the axis.
  int alignment(int a) const {
    int multiple = kBlock;
    for (int size = LongWindow{window(a)}.core_blocks();
         !sweep_.is_associative && shares(a) && LongWindow::is_long(size);
         size = LongWindow{size}.core_blocks()) {
      multiple *= kBlock;
    }
    return multiple;
  }

  int scratch_cells(int a, int results) const {
    return shares(a) ? long_window_cells(window(a), results / kBlock) : 0;
  }

  int64_t weight_bytes() const {
    int64_t bytes = 0;
    for (int a = 0; a < kAxes; ++a)
      bytes += weighs(a) ? shared_bytes_for<char>(int64_t{window(a)} * sweep_.cell_bytes) : 0;
    return bytes;
  }

  int64_t extra_bytes(const TileLayout& tile) const {
    const int64_t columns = int64_t{tile.slots} * tile.depth * tile.width;
    return weight_bytes() +
           sweep_.cell_bytes * greater(int64_t{tile.rows} * scratch_cells(kX, tile.width),
                                       columns * scratch_cells(kY, tile.height));
  }

  // For each cell that it makes.
  double pass_cost(int a, int run) const {
    const double size = window(a);
    if (size == 1 && !weighs(a)) return 0;
    if (shares(a))
      return (4 + lesser(size, 512.0) / 256) * greater<double>(sweep_.combine_cost, kReadCost);
    const double reads = 1 + (size - 1) / run;
    const double steps = sweep_.is_associative ? sweep_.combine_cost * (reads + 1.5) : size;
    return greater(steps + reads, kReadCost * reads) + 20.0 / run;
  }

  double tile_cost(const TileLayout& tile) const {
    const double results = static_cast<double>(tile.slots) * tile.depth * tile.height * tile.width;
    const double along_x = pass_cost(kX, run_along_x(tile));
    const double along_z = sweep_.is_associative ? 3 * sweep_.combine_cost : window(kZ);
    return (window(kZ) == 1 ? 0 : along_z + 40.0 / tile.depth) * tile.rows * tile.columns +
           (along_x == 0 ? 0 : along_x + kReadCost) * tile.rows * tile.width +
           (pass_cost(kY, lesser(tile.run, kBlock)) + 30.0 / tile.run +
            (5 + 64.0 / tile.width) * sweep_.lanes) *
               results;
  }

  const Context& context_;
  const Sweep& sweep_;
  const Arrangement& arrangement_;
};

AxisSet active_axes(const Sweep& sweep) {
  return sweep.weighted | windowed_axes(sweep.stencil);
}

std::optional<TileLayout> cheapest_layout(const Context& context, const Sweep& sweep) {
  const AxisSet active = active_axes(sweep);
  const std::optional<Arrangement> arrangement = Arrangement::of(sweep.stencil, active);
  if (!arrangement) return std::nullopt;
  const std::optional<TileLayout> tile = SweepPlanner(context, sweep, *arrangement).tile();
  if (active != 1U << arrangement->own_axes[kX]) return tile;
  const std::optional<TileLayout> piece =
      SweepPlanner(context, sweep, arrangement->as_signals()).piece();
  return piece && (!tile || piece->cost < tile->cost) ? piece : tile;
}

// Of a sweep along the first of the axes, and then of the cheapest way along the others.
double cost_when_split(const Context& context, const Sweep& sweep) {
  const AxisSet active = active_axes(sweep);
  const AxisSet first = contains(active, kZ) ? 1U << kZ : 1U << kX;
  double total = 0;
  for (const AxisSet axes : {first, active & ~first}) {
    Sweep part = sweep;
    part.stencil = sweep.stencil.pass(axes, axes == first);
    part.weighted &= axes;
    part.input_bytes = axes == first ? sweep.input_bytes : sweep.spare_bytes;
    const std::optional<TileLayout> layout = cheapest_layout(context, part);
    const double whole = greater(layout ? layout->cost : std::numeric_limits<double>::infinity(),
                                 kByteCost * (sweep.input_bytes + sweep.spare_bytes));
    total += std::has_single_bit(axes) ? whole : lesser(whole, cost_when_split(context, part));
  }
  return total;
}

std::optional<TileLayout> layout_for(const Context& context, const Sweep& sweep,
                                     const Arrangement& arrangement) {
  std::string kind = sweep.rule;
  for (const int own : arrangement.own_axes) kind += contains(sweep.weighted, own) ? 'w' : '-';
  return remembered(context, arrangement, std::move(kind), [&] {
    const std::optional<TileLayout> layout = cheapest_layout(context, sweep);
    const bool pays = layout && (std::popcount(active_axes(sweep)) <= 1 ||
                                 layout->cost <= cost_when_split(context, sweep));
    return pays ? layout : std::nullopt;
  });
}

}  // namespace

bool Sweep::is_possible(const Context& context) const {
  const std::optional<Arrangement> arrangement = Arrangement::of(stencil, active_axes(*this));
  return arrangement && layout_for(context, *this, *arrangement);
}

bool SweepQueue::add(const Sweep& sweep) {
  const std::optional<Arrangement> arrangement = Arrangement::of(sweep.stencil, active_axes(sweep));
  if (!arrangement) return false;
  const std::optional<TileLayout> layout = layout_for(context_, sweep, *arrangement);
  if (!layout) return false;
  waiting_.push_back(
      SweepPlanner(context_, sweep, layout->is_signal ? arrangement->as_signals() : *arrangement)
          .launch_of(*layout));
  return true;
}

void SweepQueue::flush() {
  const std::vector<Launch> launches = std::exchange(waiting_, {});
  std::vector<std::future<void>> compilations(launches.size());
  for (size_t i = 1; i < launches.size(); ++i)
    compilations[i] = launches[i].filter.compile_ahead(context_);
  for (size_t i = 0; i < launches.size(); ++i) {
    if (compilations[i].valid()) compilations[i].get();
    const auto& [filter, blocks, block, arguments] = launches[i];
    filter.launch(context_, blocks, block, &arguments);
  }
}

Stencil with_first_sights(Stencil stencil) {
  if (!is_periodic(stencil.border)) return with_windows_clipped(stencil);
  for (Axis& axis : stencil.axes) {
    const int64_t period = period_of(stencil.border, axis.size);
    if (axis.window <= period) continue;
    axis.window = static_cast<int>(period);
    axis.before %= axis.window;
  }
  return stencil;
}

bool run_sweeps(Context& context, const Stencil& stencil, const void* input, void* output,
                const std::function<std::optional<Sweep>(AxisSet, AxisSet, bool)>& make) {
  AxisSet left = windowed_axes(stencil);
  if (left == 0) return false;
  std::vector<Sweep> sweeps;
  for (AxisSet done = 0; left != 0;) {
    // Each try leaves the last of its axes to a later sweep.
    for (AxisSet axes = left;; axes &= axes - 1) {
      if (axes == 0) return false;
      std::optional<Sweep> sweep = make(done, axes, axes == left);
      if (!sweep) continue;
      sweep->stencil = stencil.pass(axes, sweeps.empty());
      if (!sweep->is_possible(context)) continue;
      sweeps.push_back(std::move(*sweep));
      done |= axes;
      left &= ~axes;
      break;
    }
  }
  SweepQueue queue(context);
  for (Sweep& sweep : sweeps) {
    sweep.arguments.bricks.input = input;
    input = sweep.arguments.bricks.output =
        &sweep == &sweeps.back()
            ? output
            : context.scratch<std::byte>(stencil.pixels() * sweep.output_bytes);
    queue.add(sweep);
  }
  queue.flush();
  return true;
}

}  // namespace thops::cuda
