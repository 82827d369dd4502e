#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/filters/footprint.h"
#include "cuda/filters/generated/arguments.h"
#include "cuda/filters/generator.h"

// Cuts the images of a generated filter into bricks and tiles.
namespace thops::cuda {

// Of a thread. Twice as many gain 2%, and take longer to compile.
inline constexpr int kLoadsInFlight = 16;

// A stencil with its axes in the roles that suit a tile. The order of those with a window is kept.
struct Arrangement {
  Axis axes[kAxes];
  int own_axes[kAxes];  // the stencil's
  bool has_planes;      // if not, z is among the images
  IndexMap<8> images;
  int64_t interleaved;
  Border border;
  int64_t span;  // of the offsets in the input and the output

  // `active` has the axes that may not count as a batch. Empty for sizes past 2^30.
  static std::optional<Arrangement> of(const Stencil& stencil, AxisSet active);

  // The axes of a footprint stay where they are.
  static std::optional<Arrangement> of(const Stencil& stencil, Footprint footprint) {
    return of(stencil, windowed_axes(stencil) | (footprint.count > 0 ? 1U << kY | 1U << kX : 0));
  }

  // For a window along x alone: its rows join the images, and x takes the place of y.
  Arrangement as_signals() const;
};

struct TileLayout {
  int width = 1;  // of results, as are the next two
  int height = 1;
  int depth = 1;
  int slots = 1;
  int run = 1;  // a divisor of the height
  int pitch = 0;
  int rows = 0;  // in all planes and slots, with the halo
  int columns = 0;
  bool is_signal = false;
  BlockShape block{};
  double cost = 0;  // in instructions for each pixel
};

// What a kernel asks of its tile. Costs count the instructions of single threads, or as many as
// would take the same time.
struct TileDemands {
  int input_bytes;
  int cell_bytes;
  int lanes;
  bool folds_planes = false;
  int registers = 64;  // of a thread
  int width_multiple = 8;
  int longest_run;
  int shortest_run;
  std::function<int64_t(const TileLayout&)> extra_bytes;
  std::function<double(const TileLayout&)> cost;  // of a tile, once it has loaded
};

// The cheapest, or none if no tile fits.
std::optional<TileLayout> choose_tile(const Context& context, const Arrangement& arrangement,
                                      const TileDemands& demands);

// Calls `choose` once for each kind of kernel, shape of images and device.
std::optional<TileLayout> remembered(const Context& context, const Arrangement& arrangement,
                                     std::string kind,
                                     const std::function<std::optional<TileLayout>()>& choose);

// The blocks that share a multiprocessor, from the most to the fewest, with all the shared memory
// that each may have. Fewer blocks overlap their loads and their arithmetic less well.
struct BlockChoice {
  BlockShape block;
  double slowdown;
};
std::vector<BlockChoice> block_choices(const Context& context, int registers);

// For each pixel, counting the multiprocessors that idle at the end.
double cost_per_pixel(const Context& context, const Arrangement& arrangement, BlockChoice choice,
                      int64_t tiles, double tile_cost);

int64_t count_tiles(const Arrangement& arrangement, const TileLayout& layout, int lanes);

// Sets the constants that tile.cuh reads.
void describe_tile(GeneratedFilter& filter, const Arrangement& arrangement,
                   const TileLayout& layout, int rows_in_flight);

// Sets the constants that generated/footprint.cuh reads.
void describe_footprint(GeneratedFilter& filter, const Stencil& stencil, Footprint footprint);

Bricks make_bricks(const Arrangement& arrangement, const TileLayout& layout, const void* input,
                   void* output, uint64_t constant);

}  // namespace thops::cuda
