// Where each minimum or maximum came from: the filter runs again, and each cell keeps its address.
#include "cuda/filters/strategies.h"
#include "cuda/filters/sweep.h"

namespace thops::cuda {

bool sources_by_sweeps(Context& context, const SourcesProblem& problem) {
  const Stencil& stencil = problem.stencil;
  const int bytes = width_of(problem.dtype);
  // Distances between addresses are those between pixels only in a contiguous input.
  bool is_contiguous = true;
  const auto check_dim = [&](int64_t size, int64_t stride, int64_t output_stride) {
    is_contiguous &= size == 1 || stride == output_stride;
  };
  for (const Axis& axis : stencil.axes) check_dim(axis.size, axis.stride, axis.output_stride);
  stencil.images.for_each_dim(check_dim);
  if (!is_contiguous || farthest_source(stencil) * bytes > INT32_MAX) return false;

  const auto make = [&](AxisSet done, AxisSet axes, bool is_last) -> std::optional<Sweep> {
    if (!keeps_first_of_equals(axes)) return std::nullopt;
    Sweep sweep{
        .stencil = {},
        .rule = instance_of("PlacedExtremum",
                            {type_name(problem.dtype), problem.extreme > 0 ? "true" : "false",
                             done == 0 ? "true" : "false", is_last ? "true" : "false"}),
        .input_bytes = done == 0 ? bytes : 8,
        .cell_bytes = 8,
        .spare_bytes = 8,
        .output_bytes = 8,
        .combine_cost = 7};
    sweep.arguments.bricks.constant = problem.value_bits;
    sweep.arguments.first_input = problem.input;
    return sweep;
  };
  return run_sweeps(context, with_first_sights(stencil), problem.input, problem.sources, make);
}

}  // namespace thops::cuda
