#include "cuda/filters/bricks.h"
#include "cuda/filters/network_writer.h"
#include "cuda/filters/strategies.h"

namespace thops::cuda {

bool rank_by_forgetting(Context& context, const RankProblem& problem) {
  const auto arrangement = Arrangement::of(problem.stencil, problem.footprint);
  if (!arrangement) return false;
  const int64_t count = problem.rule.count;
  const int bytes = width_of(problem.dtype);
  const int lanes = bytes <= 2 ? 2 : 1;
  NetworkShape network{
      arrangement->axes, problem.rule, problem.dtype, context.device.architecture, 0, {}};
  // A longer run spreads the cost of finding its place, but is more code to compile.
  const int run = greater(network.rows(), count <= 15 ? 4 : 1);
  const double cost = 10 + static_cast<double>(count * count) / 4;
  const std::string kind = instance_of(
      "forgetting", {std::to_string(bytes), std::to_string(run), std::to_string(count)});
  const auto layout = remembered(context, *arrangement, kind, [&] {
    return choose_tile(context, *arrangement,
                       {.input_bytes = bytes,
                        .cell_bytes = greater(bytes, 4),
                        .lanes = lanes,
                        .registers = bytes == 8 ? 128 : 64,
                        .longest_run = run,
                        .shortest_run = run,
                        .extra_bytes = [](const TileLayout&) { return 0; },
                        .cost =
                            [&](const TileLayout& tile) {
                              return cost * tile.slots * tile.depth * tile.height * tile.width;
                            }});
  });
  if (!layout) return false;
  network.pitch = layout->pitch;
  if (problem.footprint.count > 0) network.footprint = mask_of(problem.stencil, problem.footprint);

  GeneratedFilter filter("select_in_tile", "NetworkArguments");
  // An extremum has little arithmetic to hide its loads behind.
  const int loads = problem.rule.extreme() != 0 && bytes == 4 ? 2 * kLoadsInFlight : kLoadsInFlight;
  describe_tile(filter, *arrangement, *layout, loads / lanes);
  filter.set_type("Rule",
                  instance_of("ExactKeys", {type_name(problem.dtype),
                                            problem.dtype == DType::Bool ? "true" : "false"}));
  describe_footprint(filter, problem.stencil, problem.footprint);
  filter.set("kGroupY", network.rows());
  filter.set("kGroupX", network.columns());
  filter.set("kRank", problem.rule.full_rank());
  const NetworkArguments arguments{
      make_bricks(*arrangement, *layout, problem.input, problem.output, problem.value_bits),
      Divisor(layout->height / run), UINT32_MAX};
  filter.launch(context, count_tiles(*arrangement, *layout, lanes), layout->block, &arguments,
                [&] { return write_network(network); });
  return true;
}

}  // namespace thops::cuda
