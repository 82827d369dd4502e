#include "cuda/filters/bricks.h"
#include "cuda/filters/strategies.h"
#include "cuda/primitives/block.h"

namespace thops::cuda {
namespace {

constexpr int kRegisters = 128;
constexpr int kRegistersForBits = 88;

// As generated/bisect_in_tile.cuh lays them out.
class SliceLayout {
 public:
  SliceLayout(const Arrangement& arrangement, DType dtype)
      : axes_(arrangement.axes), dtype_(dtype) {}

  int word_step() const { return axes_[kX].window <= 17 ? 33 - axes_[kX].window : 32; }

  // An odd number spreads a warp's stores over the banks.
  int words_per_slice(const TileLayout& tile) const {
    const int64_t words = word_step() < 32
                              ? ceil_div(tile.width, word_step())
                              : ceil_div(tile.width, 32) + ceil_div(axes_[kX].window, 32);
    return static_cast<int>(words) | 1;
  }

  int64_t bytes(const TileLayout& tile) const {
    const int slices = 8 * width_of(dtype_) + is_floating(dtype_);
    return 16 + 4 * round_up(tile.rows, kRowsPerLoad) * slices * words_per_slice(tile);
  }

  // The most results whose masks and stream fit a thread's registers, or 0.
  int longest_run() const {
    int run = axes_[kY].window > 1 ? 8 : 2;
    while (run > 0 && run * (mask_words() + 2) + ceil_div(lines(run) * axes_[kX].window, 32) >
                          kRegistersForBits)
      run /= 2;
    return run;
  }

  double cost(const TileLayout& tile) const {
    // Noise is decided after about 20 bits.
    const double slices = lesser(8 * width_of(dtype_), 20);
    const auto reads = static_cast<double>(lines(tile.run) * ceil_div(axes_[kX].window, 32));
    const double each = slices * (8.0 * mask_words() + 10 + (4 * reads + 20) / tile.run) + 60;
    return each * tile.slots * tile.depth * tile.height * tile.width +
           (12.0 + 15 * width_of(dtype_)) * kWarpSize * tile.rows * words_per_slice(tile);
  }

 private:
  int64_t lines(int run) const { return (int64_t{run} + axes_[kY].window - 1) * axes_[kZ].window; }
  int mask_words() const { return static_cast<int>(ceil_div(lines(1) * axes_[kX].window, 32)); }

  const Axis* axes_;
  DType dtype_;
};

}  // namespace

bool rank_by_slices(Context& context, const RankProblem& problem) {
  const auto arrangement = Arrangement::of(problem.stencil, problem.footprint);
  if (!arrangement) return false;
  const SliceLayout slices(*arrangement, problem.dtype);
  const int bytes = width_of(problem.dtype);
  const auto layout =
      remembered(context, *arrangement, instance_of("slices", {type_name(problem.dtype)}), [&] {
        return choose_tile(
            context, *arrangement,
            {.input_bytes = bytes,
             .cell_bytes = greater(bytes, 4),
             .lanes = 1,
             .registers = kRegisters,
             .longest_run = slices.longest_run(),
             .shortest_run = 1,
             .extra_bytes = [&](const TileLayout& tile) { return slices.bytes(tile); },
             .cost = [&](const TileLayout& tile) { return slices.cost(tile); }});
      });
  if (!layout) return false;

  GeneratedFilter filter("bisect_in_tile", "BisectionArguments");
  describe_tile(filter, *arrangement, *layout, kLoadsInFlight);
  filter.set_type("Element", type_name(problem.dtype));
  describe_footprint(filter, problem.stencil, problem.footprint);
  filter.set("kElements", problem.rule.count);
  filter.set("kIsBool", problem.dtype == DType::Bool);
  filter.set("kWordStep", slices.word_step());
  filter.set("kWordsPerSlice", slices.words_per_slice(*layout));
  const BisectionArguments arguments{
      make_bricks(*arrangement, *layout, problem.input, problem.output, problem.value_bits),
      Divisor(layout->height / layout->run), problem.rule};
  filter.launch(context, count_tiles(*arrangement, *layout, 1), layout->block, &arguments);
  return true;
}

}  // namespace thops::cuda
