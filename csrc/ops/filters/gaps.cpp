// How a public linear filter runs, and what it does about elements that the call leaves out.
#include <c10/core/DefaultDtype.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "ops/filters/linear.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "thops/fusion.h"

namespace thops::ops {
namespace {

using at::Tensor;

bool leaves_border_out(const FilterCall& call) {
  return call.ignores_border() || (call.border == "constant" && call.options.ignore_nan &&
                                   std::isnan(call.value.toDouble()));
}

// The filter of an image of ones, with a dim of size 1 wherever that cannot vary.
Tensor weight_of_ones(const Frame& frame, const LinearFilter& filter, bool varies,
                      at::ScalarType dtype) {
  c10::SymDimVector sizes(frame.input.dim(), 1);
  if (filter.is_per_sample()) sizes[0] = frame.input.sym_size(0);
  const auto dims = static_cast<int64_t>(varies ? frame.window.size() : 0);
  std::copy(frame.input.sym_sizes().end() - dims, frame.input.sym_sizes().end(),
            sizes.end() - dims);
  return filter(frame.input.new_ones_symint(sizes, frame.input.options().dtype(at::kByte)), dtype);
}

}  // namespace

LinearFilter filter_for(const FilterCall& call) {
  number_dtype(call.op, call.input);
  parse_border(call.op, call.border, /*may_be_ignored=*/true);
  return {.border = std::string(call.border), .value = real_value(call.op, call.value)};
}

at::ScalarType result_dtype_of(const FilterCall& call, at::ScalarType usual) {
  const at::ScalarType dtype = call.options.dtype.value_or(usual);
  TORCH_CHECK_NOT_IMPLEMENTED(real_dtype(call.op, dtype, "dtype is") != DType::Bool,
                              "thops::", call.op,
                              "(): dtype is Bool, but must be that of a number");
  return dtype;
}

at::ScalarType float_dtype_for(const Tensor& input) {
  return input.is_floating_point() ? input.scalar_type() : c10::get_default_dtype_as_scalartype();
}

LinearFilter window_sum(const FilterCall& call, const Frame& frame) {
  LinearFilter filter{.border = std::string(call.border), .value = real_value(call.op, call.value)};
  if (call.options.footprint) {
    filter.weights = {call.options.footprint->detach()};
    filter.is_dense = filter.is_footprint = true;
  } else {
    filter.window = frame.window;
    filter.numbers.assign(c10::sum_integers(frame.window), 1);
  }
  return filter;
}

Tensor weight_of_present(const FilterCall& call, const Frame& frame, LinearFilter filter,
                         at::ScalarType dtype) {
  const bool is_cut = leaves_border_out(call);
  filter.origin = frame.origin;
  filter.value = is_cut ? 0 : 1;
  if (is_cut) filter.border = "constant";
  if (!call.ignores_nan()) return weight_of_ones(frame, filter, is_cut, dtype);
  return filter(thops::fused("x -> uint8(not isnan(x))", frame.input.detach())[0], dtype);
}

Tensor apply_linear(const FilterCall& call, const Frame& frame, LinearFilter filter,
                    Weighting weighting, at::ScalarType dtype) {
  filter.origin = frame.origin;
  const Tensor& input = frame.input;
  const bool is_cut = leaves_border_out(call);
  if (!is_cut && !call.ignores_nan() && !filter.is_footprint)
    return frame.finish(filter(input, dtype));

  // A power of two keeps a box's sums in range, and changes none of their bits.
  filter.divisor = static_cast<double>(ceil_pow2(static_cast<int64_t>(filter.divisor)));
  const double largest_sum = std::ldexp(
      filter.divisor, input.is_floating_point() ? 0 : 8 * static_cast<int>(input.element_size()));
  const at::ScalarType work =
      largest_sum > 0x1p23 ? at::kDouble : work_dtype(input.scalar_type(), dtype);
  if (is_cut) filter.border = "constant", filter.value = 0;
  const Tensor sums = filter(
      call.ignores_nan() ? thops::fused("x -> where(isnan(x), 0, x)", input)[0] : input, work);
  // Counts are exact in float32.
  const bool counts = filter.divisor > 1 && filter.divisor <= 0x1p15;
  Tensors operands = {sums, weight_of_present(call, frame, filter, counts ? at::kFloat : work)};
  // A window with no weight left has a sum of 0, and gives NaN. Nothing may flow back from it.
  std::string program = "sums, present -> r = ";
  program += wants_derivative(sums)
                 ? "where(present == 0, nan, sums / where(present == 0, 1, present))"
                 : "sums / present";
  if (weighting == Weighting::Sum) {
    filter.border = "replicate";
    operands.push_back(weight_of_ones(frame, filter, false, work));
    program =
        "sums, present, all -> is_lost = present == 0; scale = all / where(is_lost, 1, present);"
        "r = where(is_lost, where(all == 0, sums, nan), sums * scale)";
  }
  program.append("; ")
      .append(at::isFloatingType(dtype) ? c10::getDtypeNames(dtype).first : "")
      .append("(r)");
  return frame.finish(converted(thops::fused(program, operands)[0], dtype));
}

}  // namespace thops::ops
