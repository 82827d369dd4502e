#include <cmath>

#include "cuda/filters/strategies.h"
#include "cuda/filters/sweep.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

// The weights of the earlier passes may be on the device alone.
template <class Work>
__global__ void find_constant(const __grid_constant__ LinearProblem pass, Work* constant) {
  *constant = pass.constant<Work>();
}

template <class Work>
bool sweep_sums(Context& context, const LinearProblem& pass, AxisSet unweighted,
                SweepQueue& queue) {
  // The axis after a long one sees a constant border as a product, and a tile would add it up.
  const bool is_constant = pass.stencil.border == Border::Constant;
  if (is_constant && pass.value != 0 && contains(pass.summing & pass.long_box, kX) &&
      contains(pass.summing, kY)) {
    return false;
  }
  const bool is_small_whole =
      pass.divisor == std::floor(pass.divisor) && pass.divisor >= 1 && pass.divisor < 1 << 22;
  Sweep sweep{
      .stencil = pass.stencil,
      .rule = instance_of(
          "Sums", {type_name(pass.dtype), type_name(kWorkDType<Work>), type_name(pass.output_dtype),
                   pass.hazards.kind != Hazards::Kind::None ? "true" : "false",
                   std::to_string(is_small_whole ? static_cast<int>(pass.divisor) : 0)}),
      .input_bytes = width_of(pass.dtype),
      .cell_bytes = sizeof(Work),
      .spare_bytes = sizeof(Work),
      .is_associative = false,
      .skips_zeros = pass.is_dense};
  SweepArguments& arguments = sweep.arguments;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int own = pass.is_dense ? 0 : pass.own_axis(axis);
    const bool sums = pass.is_dense ? pass.stencil.axes[axis].window > 1 : pass.sums_along(axis);
    // Only a long box has the order that sums without weights take in a long window.
    const bool is_long_chain =
        pass.long_box == 0 && LongWindow::is_long(pass.stencil.axes[axis].window);
    if (!sums || (contains(unweighted, own) && !is_long_chain)) continue;
    sweep.weighted |= 1U << axis;
    arguments.weights[axis] = pass.weights[own].memory;
    arguments.inline_starts[axis] = pass.weights[own].inline_start;
  }
  static_assert(SweepArguments::kInlineBytes == LinearProblem::kInlineBytes);
  memcpy(arguments.inline_weights, pass.inline_weights, sizeof arguments.inline_weights);
  arguments.bricks.input = pass.input;
  arguments.bricks.output = pass.output;
  arguments.hazards = pass.hazards;
  arguments.divisor = pass.divisor;
  const auto value = static_cast<Work>(pass.value);
  memcpy(&arguments.bricks.constant, &value, sizeof value);
  if (is_constant && pass.summed != 0) {
    if (!sweep.is_possible(context)) return false;
    Work* constant = context.scratch<Work>(1);
    launch(context, find_constant<Work>, {1, 1}, pass, constant);
    arguments.constant = constant;
  }
  return queue.add(sweep);
}

}  // namespace

bool separable_by_sweep(Context& context, const LinearProblem& pass, AxisSet unweighted,
                        SweepQueue& queue) {
  return pass.works_in_double ? sweep_sums<double>(context, pass, unweighted, queue)
                              : sweep_sums<float>(context, pass, unweighted, queue);
}

}  // namespace thops::cuda
