#include "ops/filters/structure.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>

#include "core/filters/structure.h"
#include "ops/support/autograd.h"
#include "ops/support/device.h"
#include "thops/groups.h"

namespace thops::ops {
namespace {

using at::Tensor;

// What the operator returns: the extrema, or for the winner of each window its source or its tap.
enum Part : uint8_t { kExtrema, kWinningSources, kWinningTaps };

struct Structured {
  WindowSpec spec;
  bool is_minimum;
  bool ignores_nan;

  // `parameters` are the heights, and a footprint if there is one.
  Tensor operator()(const Tensor& input, at::TensorList parameters, int64_t part) const;
};

Tensor structured_compute(const Structured& filter, const Tensor& input, at::TensorList parameters,
                          int64_t part) {
  constexpr char kOp[] = "_structured_extremum";
  const WindowSpec& spec = filter.spec;
  const at::ScalarType dtype = input.scalar_type();
  check_window(kOp, input, spec.window);
  Tensor result =
      empty_on_device_of(input, input.sym_sizes(), part == kExtrema ? dtype : at::kLong);
  if (input.is_meta() || input.numel() == 0) return result;
  const Tensor heights = parameters[0].resolve_neg().contiguous();
  TORCH_CHECK(dtype == work_dtype(dtype) && heights.scalar_type() == dtype &&
                  heights.device() == input.device() && heights.sizes() == spec.window &&
                  heights.numel() <= kMaxFootprint,
              "thops::", kOp, "(): the heights must have the window's shape, at most ",
              kMaxFootprint, " elements, and the input's device and working type");
  const auto [source, stencil] = plan_filter(with_dense_rows(input), spec.window,
                                             parse_border(kOp, spec.border, true), spec.origin);
  const Tensor mask =
      parameters.size() > 1 ? footprint_mask(kOp, parameters[1], spec.window) : Tensor();
  const std::vector<FootprintRun> runs = runs_of(
      stencil, mask.defined() ? static_cast<const uint8_t*>(mask.const_data_ptr()) : nullptr);
  const bool ignores_border = spec.border == kIgnoredBorder;
  const double nothing = filter.ignores_nan ? NAN : (filter.is_minimum ? INFINITY : -INFINITY);
  const Tensor extrema =
      part == kExtrema ? result : empty_on_device_of(input, input.sym_sizes(), dtype);
  StructureProblem problem{stencil,
                           Footprint(runs),
                           dtype == at::kDouble,
                           filter.is_minimum,
                           filter.ignores_nan,
                           ignores_border,
                           ignores_border ? nothing : real_value(kOp, spec.value),
                           source.const_data_ptr(),
                           heights.const_data_ptr(),
                           extrema.mutable_data_ptr(),
                           nullptr,
                           nullptr};
  if (part != kExtrema)
    (part == kWinningSources ? problem.sources : problem.taps) = result.mutable_data_ptr<int64_t>();
  run_kernel(input.device(), problem);
  return result;
}

Tensor structured_autograd(const Structured& filter, const Tensor& input, at::TensorList parameters,
                           int64_t part) {
  Tensor result = below_autograd([&] { return filter(input, parameters, part); });
  if (part != kExtrema || !(wants_derivative(input) || wants_derivative(parameters[0])))
    return result;
  Tensors saved = {input};
  saved.insert(saved.end(), parameters.begin(), parameters.end());
  const auto winners = [filter](const Tensors& kept, Part which) {
    return filter(kept[0], at::TensorList(kept).slice(1), which);
  };
  // An empty window has the tap after the last.
  const auto backward = [winners, spec = filter.spec](const Tensor& grad, const Tensors& kept,
                                                      const std::vector<bool>& wanted) {
    Tensors grads(2);
    if (wanted[0]) grads[0] = move_along_sources(grad, winners(kept, kWinningSources), spec, true);
    if (!wanted[1]) return grads;
    const Tensor zeros = grad.new_zeros_symint({kept[1].sym_numel() + 1});
    grads[1] = thops::index_add(zeros, 0, winners(kept, kWinningTaps).flatten(), grad.flatten())
                   .slice(0, 0, -1)
                   .view_as(kept[1]);
    return grads;
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& kept) {
    Tensor moved =
        tangents[0].defined()
            ? move_along_sources(tangents[0], winners(kept, kWinningSources), filter.spec, false)
            : Tensor();
    if (!tangents[1].defined()) return moved;
    const Tensor raised =
        at::constant_pad_nd(tangents[1].flatten(), {0, 1}).index({winners(kept, kWinningTaps)});
    return add_if_defined(moved, raised);
  };
  const WindowSpec& spec = filter.spec;
  attach_derivatives(result, {"ThopsStructuredExtremumBackward",
                              {input, parameters[0]},
                              saved,
                              false,
                              backward,
                              tangent,
                              {spec.window, spec.origin, spec.border, spec.value, filter.is_minimum,
                               filter.ignores_nan}});
  return result;
}

Tensor structured_vmap(const Structured& filter, const Tensor& input, at::TensorList parameters,
                       int64_t part) {
  return vmap_filter(
      {input}, parameters.vec(), false,
      [&](const Tensors& images, const Tensors& plain) { return filter(images[0], plain, part); });
}

// Gives `Function` the operator's signature.
template <auto Function>
Tensor with_structure(const Tensor& input, const Tensor& heights, const OptionalTensor& footprint,
                      at::IntArrayRef window, at::IntArrayRef origin, std::string_view border,
                      const at::Scalar& value, bool is_minimum, bool ignore_nan, int64_t part) {
  return Function(
      {{window.vec(), origin.vec(), std::string(border), value}, is_minimum, ignore_nan}, input,
      footprint ? Tensors{heights, *footprint} : Tensors{heights}, part);
}

constexpr Operator<with_structure<structured_compute>> kStructured(
    "_structured_extremum(Tensor input, Tensor heights, Tensor? footprint, int[] window, "
    "int[] origin, str border, Scalar value, bool is_minimum, bool ignore_nan, int part) -> "
    "Tensor");

Tensor Structured::operator()(const Tensor& input, at::TensorList parameters, int64_t part) const {
  return kStructured(
      input, parameters[0], parameters.size() > 1 ? OptionalTensor(parameters[1]) : std::nullopt,
      spec.window, spec.origin, spec.border, spec.value, is_minimum, ignores_nan, part);
}

}  // namespace

Tensor structured_extremum(const Tensor& input, const Tensor& heights, const WindowSpec& spec,
                           const OptionalTensor& footprint, bool is_minimum, bool ignore_nan) {
  return Structured{spec, is_minimum, ignore_nan}(
      input, footprint ? Tensors{heights, footprint->detach()} : Tensors{heights}, kExtrema);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kStructured.define_kernel(library, with_structure<structured_autograd>,
                            with_structure<structured_vmap>);
}

}  // namespace thops::ops
