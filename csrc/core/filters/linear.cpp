#include "core/filters/linear.h"

#include <algorithm>

namespace thops {

bool has_only_ones(const LinearProblem& problem, int axis) {
  if (!problem.weights_are_on_host) return false;
  bool are_ones = false;
  with_work_type(problem.works_in_double, [&]<class Work>(Work) {
    are_ones =
        std::ranges::all_of(std::span(problem.weights_of<Work>(axis), problem.weights[axis].count),
                            [](Work weight) { return weight == 1; });
  });
  return are_ones;
}

bool is_mean_of_integers(const LinearProblem& problem) {
  const int64_t count = problem.stencil.window_count();
  const int bits = 8 * width_of(problem.dtype);
  if (is_floating(problem.dtype) || problem.output_dtype != problem.dtype || problem.is_dense ||
      problem.divisor != static_cast<double>(count) || bits + ceil_log2(count) > 53) {
    return false;
  }
  const double span = std::ldexp(1, bits);
  const double lowest = is_unsigned(problem.dtype) ? 0 : -span / 2;
  const double value = problem.stencil.border == Border::Constant ? problem.value : 0;
  return value == std::floor(std::clamp(value, lowest, lowest + span - 1)) &&
         has_only_ones(problem, kZ) && has_only_ones(problem, kY) && has_only_ones(problem, kX);
}

}  // namespace thops
