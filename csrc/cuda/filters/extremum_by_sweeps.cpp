#include "cuda/filters/strategies.h"
#include "cuda/filters/sweep.h"

namespace thops::cuda {

bool extremum_by_sweeps(Context& context, const RankProblem& problem) {
  const int bytes = width_of(problem.dtype);
  const bool has_ties = is_floating(problem.dtype);
  const auto make = [&](AxisSet, AxisSet axes, bool) -> std::optional<Sweep> {
    if (has_ties && !keeps_first_of_equals(axes)) return std::nullopt;
    Sweep sweep{.stencil = {},
                .rule = instance_of("Extremum", {type_name(problem.dtype),
                                                 problem.rule.is_minimum() ? "false" : "true",
                                                 problem.dtype == DType::Bool ? "true" : "false"}),
                .input_bytes = bytes,
                .cell_bytes = greater(bytes, 4),
                .spare_bytes = bytes,
                .output_bytes = bytes,
                .lanes = bytes <= 2 ? 2 : 1,
                .combine_cost = has_ties ? 5 : 2};
    sweep.arguments.bricks.constant = problem.value_bits;
    return sweep;
  };
  return run_sweeps(context, with_first_sights(problem.stencil), problem.input, problem.output,
                    make);
}

}  // namespace thops::cuda
