#include "thops/morphology.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>

#include <cmath>

#include "core/filters/footprint.h"
#include "ops/filters/structure.h"
#include "ops/support/cast.h"
#include "ops/support/checks.h"
#include "thops/fusion.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

enum class Operation : uint8_t { Erosion, Dilation, Opening, Closing, TopHat, BlackHat };

Sizes morphology_window(const FilterCall& call, at::OptionalIntArrayRef size,
                        const OptionalTensor& structure) {
  if (!structure) return call.window(size);
  number_dtype(call.op, call.input);
  real_dtype(call.op, structure->scalar_type(), "structure has dtype");
  check_beside(call.op, "structure", *structure, call.input);
  Sizes shape = checked_window(call.op, call.input, structure->sym_sizes());
  const Sizes window = size || call.options.footprint ? call.window(size) : shape;
  TORCH_CHECK(shape == window, "thops::", call.op, "(): structure has shape ",
              at::IntArrayRef(shape), ", but must have that of the window, ",
              at::IntArrayRef(window));
  return shape;
}

// With a structure, every step is in the working type, and only the last result is rounded.
class Morphology {
 public:
  Morphology(const FilterCall& call, at::OptionalIntArrayRef size, const OptionalTensor& structure)
      : call_(call),
        frame_(call, morphology_window(call, size, structure),
               !structure && !call.options.footprint && !call.ignores_nan()),
        dtype_(call.options.dtype.value_or(call.input.scalar_type())) {
    if (structure) {
      check_keeps_gradient(call.op, dtype_, "structure", *structure);
      const at::ScalarType work = work_dtype(call.input.scalar_type(), dtype_);
      frame_.input = cast(frame_.input, work);
      heights_ = structure->to(work);
    }
    spec_ = WindowSpec::of(call, frame_);
  }

  Tensor run(Operation operation) const {
    const Tensor& input = frame_.input;
    const auto finish = [&](const Tensor& result) {
      return frame_.finish(converted(result, dtype_));
    };
    if (operation == Operation::Erosion) return finish(erode(input));
    if (operation == Operation::Dilation) return finish(dilate(input));
    const bool opens = operation == Operation::Opening || operation == Operation::TopHat;
    const Tensor smooth = opens ? dilate(erode(input)) : erode(dilate(input));
    if (operation == Operation::Opening || operation == Operation::Closing) return finish(smooth);
    return finish(opens ? difference(input, smooth) : difference(smooth, input));
  }

 private:
  Tensor extremum(const Tensor& image, const WindowSpec& spec, const OptionalTensor& footprint,
                  const Tensor& heights, bool is_minimum) const {
    if (heights.defined())
      return structured_extremum(image, heights, spec, footprint, is_minimum, call_.ignores_nan());
    return choose(image, spec, footprint, {.rank = is_minimum ? 0 : -1}, call_.ignores_nan());
  }

  Tensor erode(const Tensor& image) const {
    return extremum(image, spec_, call_.options.footprint,
                    heights_.defined() ? heights_.neg() : heights_, true);
  }

  Tensor dilate(const Tensor& image) const {
    WindowSpec mirrored = spec_;
    at::DimVector dims = all_dims(spec_.window.size());
    for (const int64_t dim : dims)
      mirrored.origin[dim] = spec_.window[dim] % 2 - 1 - spec_.origin[dim];
    const OptionalTensor& footprint = call_.options.footprint;
    return extremum(image, mirrored,
                    footprint ? OptionalTensor(footprint->to(at::kBool).flip(dims)) : std::nullopt,
                    heights_.defined() ? heights_.flip(dims) : heights_, false);
  }

  // Integers that do not fit their dtype saturate, as other results do.
  Tensor difference(const Tensor& larger, const Tensor& smaller) const {
    const at::ScalarType own = larger.scalar_type();
    const bool widens = at::isFloatingType(own) == at::isFloatingType(dtype_)
                            ? at::elementSize(dtype_) > at::elementSize(own)
                            : at::isFloatingType(dtype_);
    const at::ScalarType dtype = widens ? dtype_ : own;
    const Tensors operands = {converted(larger, dtype), converted(smaller, dtype)};
    if (at::isFloatingType(dtype)) return thops::fused("a, b -> a - b", operands)[0];
    if (dtype == at::kBool) return thops::fused("a, b -> a and not b", operands)[0];
    if (is_unsigned(*kernel_dtype(dtype)))
      return thops::fused("a, b -> maximum(a, b) - b", operands)[0];
    const int64_t highest = INT64_MAX >> (64 - 8 * at::elementSize(dtype));
    return thops::fused(
        "a, b, highest -> d = a - b; where((a ^ b) & (a ^ d) < 0, where(a < 0, ~full_like(d, "
        "highest), highest), d)",
        operands, {highest})[0];
  }

  const FilterCall& call_;
  Frame frame_;
  at::ScalarType dtype_;
  Tensor heights_;
  WindowSpec spec_;
};

template <Operation Which>
Tensor morphology(const FilterCall& call, at::OptionalIntArrayRef size,
                  const OptionalTensor& structure) {
  return Morphology(call, size, structure).run(Which);
}

Tensor disk_composite(double radius, int64_t ndim) {
  check_ndim("disk", ndim);
  const double reach = std::floor(radius);
  TORCH_CHECK_VALUE(radius >= 0 && std::pow(2 * reach + 1, ndim) <= kMaxFootprint,
                    "thops::disk(): radius is ", radius,
                    ", but must be 0 or more, and leave the footprint at most ", kMaxFootprint,
                    " elements");
  const Tensor squares =
      at::arange(-reach, reach + 1, at::dtype(at::kDouble).device(at::kCPU)).square();
  Tensor distances = squares;
  for (int64_t dim = 1; dim < ndim; ++dim) distances = distances.unsqueeze(-1) + squares;
  return distances.sqrt() <= radius;
}

#define THOPS_DEFINE(Which, name)                                                             \
  constexpr KeywordFilter<morphology<Operation::Which>> k##Which(                             \
      #name                                                                                   \
      "(Tensor self, int[2]? size=None, Tensor? structure=None, " THOPS_FILTER_KEYWORDS_WITH( \
          "ignore"));
#define THOPS_FOR_EACH_OPERATION(macro)                                     \
  macro(Erosion, erosion) macro(Dilation, dilation) macro(Opening, opening) \
      macro(Closing, closing) macro(TopHat, top_hat) macro(BlackHat, black_hat)
THOPS_FOR_EACH_OPERATION(THOPS_DEFINE)
#undef THOPS_DEFINE

constexpr Operator<disk_composite> kDisk("disk(float radius, int ndim=2) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
#define THOPS_REGISTER(Which, name) k##Which.define_composite(library);
  THOPS_FOR_EACH_OPERATION(THOPS_REGISTER)
#undef THOPS_REGISTER
  kDisk.define_composite(library);
}

}  // namespace ops

#define THOPS_EXPORT(Which, name)                                                   \
  Tensor name(const Tensor& self, const Window& size, const WindowOptions& options, \
              const std::optional<Tensor>& structure, const Outside& outside) {     \
    return ops::k##Which(self, ops::size_of(size), structure, outside, options);    \
  }
THOPS_FOR_EACH_OPERATION(THOPS_EXPORT)
#undef THOPS_EXPORT
#undef THOPS_FOR_EACH_OPERATION

Tensor disk(double radius, int64_t ndim) {
  return ops::kDisk(radius, ndim);
}

}  // namespace thops
