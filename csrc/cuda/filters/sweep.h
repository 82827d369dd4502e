#pragma once

#include <vector>

#include "cuda/filters/bricks.h"

// One launch of a separable filter, of any kind, in a generated kernel.
namespace thops::cuda {

struct Sweep {
  Stencil stencil;
  std::string rule;  // one of generated/sweep_rules.cuh
  int input_bytes;
  int cell_bytes;
  int spare_bytes;  // of a pixel between two sweeps
  int output_bytes = 0;
  int lanes = 1;
  bool is_associative = true;
  int combine_cost = 1;
  AxisSet weighted = 0;
  bool skips_zeros = false;    // of the weights
  SweepArguments arguments{};  // with weights by the stencil's axes, and of the bricks only their
                               // input, output and constant

  // False if no tile fits, or if two sweeps would be faster.
  bool is_possible(const Context& context) const;
};

// The sweeps of a filter wait here for its last, so that their kernels compile side by side.
class SweepQueue {
 public:
  struct Launch {
    GeneratedFilter filter;
    int64_t blocks;
    BlockShape block;
    SweepArguments arguments;
  };

  explicit SweepQueue(const Context& context) : context_(context) {}

  // Does nothing, and returns false, unless the sweep is possible.
  bool add(const Sweep& sweep);

  // Launches those that wait, in order.
  void flush();

 private:
  const Context& context_;
  std::vector<Launch> waiting_;
};

// A tile takes z first, and the first of equal floats in a window is found only with z last.
inline bool keeps_first_of_equals(AxisSet axes) {
  return !contains(axes, kZ) || axes == 1U << kZ;
}

// Cuts each window to the part in which every source, and the constant, first appears.
Stencil with_first_sights(Stencil stencil);

// A filter in the fewest sweeps that pay. `make(done, axes, is_last)` describes the one along
// `axes`, after those along `done`, but for its stencil, input and output. Sweeps go along x, then
// y, then z. Does nothing, and returns false, if one of them is too long for any tile.
bool run_sweeps(Context& context, const Stencil& stencil, const void* input, void* output,
                const std::function<std::optional<Sweep>(AxisSet, AxisSet, bool)>& make);

}  // namespace thops::cuda
