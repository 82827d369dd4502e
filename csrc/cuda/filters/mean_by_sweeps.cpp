// A box filter of integers. Its sums are exact, so they go in any order, and in the narrowest type
// that holds them.
#include "cuda/filters/strategies.h"
#include "cuda/filters/sweep.h"

namespace thops::cuda {
namespace {

int64_t window_count(const Stencil& stencil, AxisSet axes) {
  return stencil.pass(axes, true).window_count();
}

DType unsigned_type_for(uint64_t largest) {
  if (largest <= UINT16_MAX) return DType::UInt16;
  return largest <= UINT32_MAX ? DType::UInt32 : DType::UInt64;
}

}  // namespace

bool mean_by_sweeps(Context& context, const LinearProblem& problem) {
  const uint64_t largest = UINT64_MAX >> (64 - 8 * width_of(problem.dtype));
  const double value = problem.stencil.border == Border::Constant ? problem.value : 0;
  const uint64_t raised =
      static_cast<int64_t>(value) + (is_unsigned(problem.dtype) ? 0 : largest / 2 + 1);
  const auto make = [&](AxisSet done, AxisSet axes, bool is_last) {
    const int64_t earlier = window_count(problem.stencil, done);
    const int64_t count = earlier * window_count(problem.stencil, axes);
    const DType input = done == 0 ? problem.dtype : unsigned_type_for(largest * earlier);
    const DType sums = unsigned_type_for(largest * count);
    const DType output = is_last ? problem.dtype : sums;
    // Rounding adds half of the count.
    const bool is_wide = unsigned_type_for(largest * count + count / 2) == DType::UInt64;
    const int lanes = sums == DType::UInt16 ? 2 : 1;
    Sweep sweep{
        .stencil = {},
        .rule = instance_of("IntegerMean",
                            {type_name(input), is_wide ? "uint64_t" : "uint32_t", type_name(output),
                             std::to_string(lanes), std::to_string(is_last ? count : 1)}),
        .input_bytes = width_of(input),
        .cell_bytes = is_wide ? 8 : 4,
        .spare_bytes = 2 * width_of(problem.dtype),
        .output_bytes = width_of(output),
        .lanes = lanes};
    sweep.arguments.bricks.constant = raised * earlier;
    return sweep;
  };
  return run_sweeps(context, problem.stencil, problem.input, problem.output, make);
}

}  // namespace thops::cuda
