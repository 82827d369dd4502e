#include "cuda/filters/bricks.h"

#include <algorithm>
#include <utility>

#include "core/cache/memo.h"
#include "cuda/primitives/block.h"

namespace thops::cuda {

namespace {

constexpr int64_t kLargestSize = 1 << 30;

// Few widths keep down the kernels that images of many sizes need.
constexpr int kWidths[] = {8, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 512, 1024};
constexpr int kDepths[] = {1, 2, 4, 6, 8, 12, 16};

bool follows(const Axis& outer, const Axis& inner) {
  return outer.stride == inner.size * inner.stride &&
         outer.output_stride == inner.size * inner.output_stride;
}

// The new dim is the innermost.
void add_to_images(Arrangement& arrangement, Axis& axis) {
  const IndexMap<8> outer = std::exchange(arrangement.images, {});
  arrangement.images.add(axis.size, axis.stride, axis.output_stride);
  outer.for_each_dim([&](auto... dim) { arrangement.images.add(dim...); });
  axis = {};
}

void find_interleaved(Arrangement& arrangement, const Axis& innermost) {
  arrangement.interleaved = 0;
  arrangement.images.for_each_dim([&](int64_t size, int64_t stride, int64_t) {
    if (arrangement.interleaved == 0)
      arrangement.interleaved = stride < innermost.stride ? size : 1;
  });
  arrangement.interleaved = greater<int64_t>(arrangement.interleaved, 1);
}

bool has_narrow_offsets(const Arrangement& arrangement) {
  return arrangement.span < UINT32_MAX;
}

int64_t count_bricks(const Arrangement& arrangement, const TileLayout& layout) {
  return arrangement.images.count() * ceil_div(arrangement.axes[kZ].size, layout.depth) *
         ceil_div(arrangement.axes[kY].size, layout.height);
}

class TileSearch {
 public:
  TileSearch(const Context& context, const Arrangement& arrangement, const TileDemands& demands)
      : context_(context), arrangement_(arrangement), demands_(demands) {}

  std::optional<TileLayout> run() {
    const auto& [z, y, x] = arrangement_.axes;
    for (const BlockChoice& choice : block_choices(context_, demands_.registers)) {
      for (const int width : kWidths) {
        if (width % demands_.width_multiple != 0) continue;
        for (const int depth : kDepths) {
          for (int run = demands_.longest_run; run >= demands_.shortest_run; run /= 2) {
            if (run == demands_.longest_run || run >= 8 || run >= y.size)
              consider(choice, {.width = width, .depth = depth, .run = run});
          }
          if (depth >= z.size) break;
        }
        if (width >= x.size) break;
      }
    }
    return best_;
  }

 private:
  // Works out the rest of a layout, and says whether it fits.
  bool completes(TileLayout& layout, int64_t capacity) const {
    const auto& [z, y, x] = arrangement_.axes;
    const int planes_read = layout.depth + z.window - 1;
    const int64_t rows = int64_t{layout.slots} * (layout.height + y.window - 1) *
                         (demands_.folds_planes ? layout.depth : planes_read);
    layout.columns = layout.width + x.window - 1;
    // An odd number of 16-byte packs puts neighbouring rows in different banks.
    const int per_pack = 16 / demands_.cell_bytes;
    layout.pitch = static_cast<int>(ceil_div(layout.columns, per_pack) | 1) * per_pack;
    int64_t bytes = round_up(rows, kRowsPerLoad) * layout.pitch * demands_.cell_bytes;
    if (bytes > capacity) return false;
    layout.rows = static_cast<int>(rows);
    const int64_t offsets = demands_.folds_planes
                                ? round_up(rows / layout.depth, kRowsPerLoad) +
                                      layout.slots * round_up(planes_read, kRowsPerLoad)
                                : round_up(rows, kRowsPerLoad);
    bytes += offsets * demands_.lanes * (has_narrow_offsets(arrangement_) ? 4 : 8) +
             shared_bytes_for<BrickOrigin>(int64_t{layout.slots} * demands_.lanes);
    layout.block.shared_bytes = bytes + demands_.extra_bytes(layout);
    return layout.block.shared_bytes <= capacity;
  }

  // The most that `field` can be, in steps of `step` up to `limit`, or 0.
  int largest(TileLayout layout, int TileLayout::*field, int step, int64_t limit,
              int64_t capacity) const {
    int low = 0;
    for (int high = static_cast<int>(ceil_div(lesser(limit, capacity), step)); low < high;) {
      const int middle = (low + high + 1) / 2;
      layout.*field = middle * step;
      completes(layout, capacity) ? low = middle : high = middle - 1;
    }
    return low * step;
  }

  void consider(BlockChoice choice, TileLayout layout) {
    const int64_t capacity = choice.block.shared_bytes;
    const int64_t size = arrangement_.axes[kY].size;
    layout.block = choice.block;
    const int tallest = largest(layout, &TileLayout::height, layout.run, size, capacity);
    if (tallest == 0) return;
    layout.height = static_cast<int>(round_up(even_part(size, tallest), layout.run));
    const int64_t bricks = count_bricks(arrangement_, layout);
    layout.slots =
        largest(layout, &TileLayout::slots, 1, ceil_div(bricks, demands_.lanes), capacity);
    completes(layout, capacity);
    const int64_t tiles = count_tiles(arrangement_, layout, demands_.lanes);
    if (bricks > kLargestSize || tiles > INT32_MAX) return;
    layout.cost = cost_per_pixel(context_, arrangement_, choice, tiles,
                                 load_cost(layout) + demands_.cost(layout));
    if (!best_ || layout.cost < best_->cost) best_ = layout;
  }

  double load_cost(const TileLayout& layout) const {
    const auto& [z, y, x] = arrangement_.axes;
    const double columns =
        static_cast<double>(lesser<int64_t>(layout.width, x.size)) + x.window - 1;
    const double rows_read = static_cast<double>(layout.rows) * demands_.lanes *
                             (demands_.folds_planes ? 1 + (z.window - 1.0) / layout.depth : 1);
    const double rows_listed =
        layout.rows * demands_.lanes / (demands_.folds_planes ? layout.depth : 1.0);
    // A row starts and ends within a sector, and L2 gives a byte in the time of four instructions.
    const double row_cost =
        greater(8.0 * layout.columns, 4 * (columns * demands_.input_bytes + 64));
    return rows_read * row_cost + 80 * rows_listed + 4.0 * layout.rows * layout.columns;
  }

  const Context& context_;
  const Arrangement& arrangement_;
  const TileDemands& demands_;
  std::optional<TileLayout> best_;
};

}  // namespace

std::optional<Arrangement> Arrangement::of(const Stencil& stencil, AxisSet active) {
  Arrangement made{};
  auto& [z, y, x] = made.axes;
  int64_t input_span = 0;
  for (int a = 0; a < kAxes; ++a) {
    made.axes[a] = stencil.axes[a];
    made.own_axes[a] = a;
    input_span += (stencil.axes[a].size - 1) * stencil.axes[a].stride;
  }
  if (greater(greater(z.size, y.size), x.size) > kLargestSize ||
      stencil.pixels() / x.size > kLargestSize) {
    return std::nullopt;
  }
  stencil.images.for_each_dim([&](int64_t size, int64_t stride, int64_t output_stride) {
    made.images.add(size, stride, output_stride);
    input_span += (size - 1) * stride;
  });
  made.span = greater(input_span, stencil.pixels());
  made.border = stencil.border;

  const auto is_active = [&](int a) { return contains(active, made.own_axes[a]); };
  const auto exchange = [&](int a, int b) {
    std::swap(made.axes[a], made.axes[b]);
    std::swap(made.own_axes[a], made.own_axes[b]);
  };
  if (active == 1U << kZ) exchange(kZ, kY);
  if (!is_active(kX) && !is_active(kZ) && follows(z, x) && z.size * x.size <= kLargestSize) {
    x.size *= z.size;
    z = {};
  }
  // The channels of an HWC image are too few for a warp.
  if (!is_active(kX) && x.size < 16 && y.size > x.size &&
      stencil.pixels() / y.size <= kLargestSize) {
    exchange(kY, kX);
  }
  made.has_planes = is_active(kZ);
  if (!made.has_planes) add_to_images(made, z);
  find_interleaved(made, x);
  return made;
}

Arrangement Arrangement::as_signals() const {
  Arrangement made = *this;
  add_to_images(made, made.axes[kY]);
  std::swap(made.axes[kY], made.axes[kX]);
  std::swap(made.own_axes[kY], made.own_axes[kX]);
  find_interleaved(made, made.axes[kY]);
  return made;
}

std::vector<BlockChoice> block_choices(const Context& context, int registers) {
  constexpr int kRegisters = 1 << 16;
  constexpr int kReservedBytes = 1024;  // by the driver, for each block
  const int threads = lesser(kRegisters / registers, kMaxBlockThreads);
  const int all = dynamic_shared_limit(context);
  const int quarter = all / 4 - kReservedBytes;
  return {{{threads / 4, 4, quarter / 4}, 1},
          {{threads / 4, 4, quarter / 2}, 1},
          {{threads / 4, 4, quarter}, 1},
          {{threads / 2, 2, all / 2 - kReservedBytes}, 1.2},
          {{threads, 1, all}, 1.6}};
}

double cost_per_pixel(const Context& context, const Arrangement& arrangement, BlockChoice choice,
                      int64_t tiles, double tile_cost) {
  constexpr double kStartCost = 150;  // of a thread
  const auto& [z, y, x] = arrangement.axes;
  const int64_t idle = context.device.multiprocessors * (choice.block.per_multiprocessor + 1) / 2;
  return (tile_cost + kStartCost * choice.block.threads) * choice.slowdown *
         static_cast<double>(tiles + idle) /
         static_cast<double>(arrangement.images.count() * z.size * y.size * x.size);
}

std::optional<TileLayout> choose_tile(const Context& context, const Arrangement& arrangement,
                                      const TileDemands& demands) {
  return TileSearch(context, arrangement, demands).run();
}

std::optional<TileLayout> remembered(const Context& context, const Arrangement& arrangement,
                                     std::string kind,
                                     const std::function<std::optional<TileLayout>()>& choose) {
  const auto& [z, y, x] = arrangement.axes;
  const int64_t facts[] = {z.size,
                           y.size,
                           x.size,
                           z.window,
                           y.window,
                           x.window,
                           arrangement.images.count(),
                           has_narrow_offsets(arrangement),
                           context.device.multiprocessors,
                           context.device.shared_bytes_per_block};
  static const Memo<std::optional<TileLayout>> chosen(1024);
  return *chosen.get(kind.append(bytes_as_key(facts, std::size(facts))), std::cref(choose));
}

int64_t count_tiles(const Arrangement& arrangement, const TileLayout& layout, int lanes) {
  return ceil_div(count_bricks(arrangement, layout), int64_t{layout.slots} * lanes) *
         ceil_div(arrangement.axes[kX].size, layout.width);
}

void describe_tile(GeneratedFilter& filter, const Arrangement& arrangement,
                   const TileLayout& layout, int rows_in_flight) {
  const auto& [z, y, x] = arrangement.axes;
  filter.set("kThreads", layout.block.threads);
  filter.set("kBlocks", layout.block.per_multiprocessor);
  filter.set_type("Offset", has_narrow_offsets(arrangement) ? "uint32_t" : "uint64_t");
  filter.set("kBorder", "Border{" + std::to_string(static_cast<int>(arrangement.border)) + "}");
  filter.set("kRepeatsImage", std::ranges::any_of(arrangement.axes, [](const Axis& axis) {
               return axis.reach() >= axis.size;
             }));
  filter.set("kWindowZ", z.window);
  filter.set("kWindowY", y.window);
  filter.set("kWindowX", x.window);
  filter.set("kHasPlanes", arrangement.has_planes);
  filter.set("kDepth", layout.depth);
  filter.set("kWidth", layout.width);
  filter.set("kPitch", layout.pitch);
  filter.set("kRunY", layout.run);
  filter.set("kRowsInFlight", rows_in_flight);
}

void describe_footprint(GeneratedFilter& filter, const Stencil& stencil, Footprint footprint) {
  std::vector<uint32_t> words(footprint.count > 0 ? ceil_div(stencil.window_count(), 32) : 1);
  for (const FootprintRun& run : footprint) {
    const int first = (run.y * stencil.axes[kZ].window + run.z) * stencil.axes[kX].window + run.x;
    for (int bit = first; bit < first + run.length; ++bit) words[bit / 32] |= 1U << bit % 32;
  }
  std::string text = instance_of("FootprintBits", {std::to_string(words.size())}) + "{{";
  for (const uint32_t word : words) text += std::to_string(word) + "U, ";
  filter.set("kHasFootprint", footprint.count > 0);
  filter.set("kFootprint", text + "}}");
}

Bricks make_bricks(const Arrangement& arrangement, const TileLayout& layout, const void* input,
                   void* output, uint64_t constant) {
  const auto& [z, y, x] = arrangement.axes;
  const auto narrowed = [](const Axis& axis) {
    return BrickAxis{static_cast<int>(axis.size), axis.before, axis.stride, axis.output_stride};
  };
  Bricks bricks{.input = input,
                .output = output,
                .constant = constant,
                .z = narrowed(z),
                .y = narrowed(y),
                .x = narrowed(x),
                .images = arrangement.images,
                .interleaved = Divisor(arrangement.interleaved),
                .down = Divisor(ceil_div(y.size, layout.height)),
                .deep = Divisor(ceil_div(z.size, layout.depth)),
                .across = Divisor(ceil_div(x.size, layout.width)),
                .rows = Divisor(layout.height + y.window - 1),
                .count = static_cast<uint32_t>(count_bricks(arrangement, layout)),
                .height = layout.height,
                .slots = layout.slots,
                .zero = 0,
                .row_steps = {}};
  for (size_t i = 0; i < std::size(bricks.row_steps); ++i)
    bricks.row_steps[i] = i * y.output_stride;
  return bricks;
}

}  // namespace thops::cuda
