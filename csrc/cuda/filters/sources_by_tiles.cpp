#include "cuda/filters/bricks.h"
#include "cuda/filters/strategies.h"

namespace thops::cuda {

bool sources_by_tiles(Context& context, const SourcesProblem& problem) {
  const auto arrangement = Arrangement::of(problem.stencil, windowed_axes(problem.stencil));
  if (!arrangement || farthest_source(problem.stencil) > INT32_MAX) return false;
  const int bytes = width_of(problem.dtype);
  const auto taps = static_cast<double>(problem.stencil.window_count());
  const double rows = lesser(arrangement->axes[kY].window, 16);
  const auto layout = remembered(context, *arrangement, "sources " + std::to_string(bytes), [&] {
    return choose_tile(context, *arrangement,
                       {.input_bytes = bytes,
                        .cell_bytes = greater(bytes, 4),
                        .lanes = 1,
                        .registers = bytes == 8 ? 128 : 64,
                        .longest_run = 8,
                        .shortest_run = 1,
                        .extra_bytes = [](const TileLayout&) { return 0; },
                        .cost =
                            [&](const TileLayout& tile) {
                              const double reads = (tile.run + rows - 1) / tile.run / rows;
                              return (40 + taps * greater(2.5, 4 * reads)) * tile.slots *
                                     tile.depth * tile.height * tile.width;
                            }});
  });
  if (!layout) return false;

  GeneratedFilter filter("find_in_tile", "SourceArguments");
  describe_tile(filter, *arrangement, *layout, 16);
  filter.set_type("Bits", "uint" + std::to_string(8 * bytes) + "_t");
  const SourceArguments arguments{
      make_bricks(*arrangement, *layout, problem.input, problem.sources, problem.value_bits),
      Divisor(layout->height / layout->run), problem.output};
  filter.launch(context, count_tiles(*arrangement, *layout, 1), layout->block, &arguments);
  return true;
}

}  // namespace thops::cuda
