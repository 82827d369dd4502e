#pragma once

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

  // Does nothing, and returns false, if no tile fits or two sweeps would be faster.
  bool run(const Context& context) const;

  // Whether `run` would succeed.
  bool is_possible(const Context& context) const;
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
