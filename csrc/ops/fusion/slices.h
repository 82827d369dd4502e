#pragma once

#include <c10/util/FunctionRef.h>

#include "ops/fusion/call.h"

// The operator _fused_slices, behind every program with reductions, their derivatives and the
// layers. It is told the shape of its elements, and so needs no input that has it.
namespace thops::ops {

// Sets of dims count from the last, as in SliceDims.
struct Domain {
  c10::SymIntArrayRef shape;  // every input broadcasts to it
  DimSet dims;                // of the slices. A result that does not span them has size 1 there
  // Empty, or for each result the dims over which it is then added up, and has size 1
  at::IntArrayRef summed = {};
  bool contract = false;

  SliceDims slice_dims() const { return {dims, std::ssize(shape)}; }
  SliceDims summed_dims(size_t result) const {
    return {summed.empty() ? 0 : static_cast<DimSet>(summed[result])};
  }
};

struct SlicesRequest {
  std::string_view text;
  at::TensorList inputs;
  at::ArrayRef<at::Scalar> numbers;
  at::IntArrayRef number_positions;
  Domain domain;
};

struct SlicesCall : MatchedCall {
  explicit SlicesCall(const SlicesRequest& request);

  // Of a result before it is added up
  c10::SymDimVector shape_of(size_t result) const;

  Domain domain;
};

// These go through the dispatcher.
std::vector<at::Tensor> dispatch_slices(const SlicesRequest& request);
std::vector<at::Tensor> call_slices(std::string_view text, at::ArrayRef<FusedArgument> arguments,
                                    const Domain& domain);
std::vector<at::Tensor> fused_along(std::string_view text, at::TensorList inputs, Numbers numbers,
                                    at::IntArrayRef number_positions, at::IntArrayRef dim,
                                    bool keepdim, bool contract);

// The operator's kernels. Without a `launch`, the first runs on the inputs' device.
std::vector<at::Tensor> evaluate_slices(
    const SlicesRequest& request, c10::function_ref<void(const FusedSlicesProblem&)> launch = {});
std::vector<at::Tensor> slices_autograd(const SlicesRequest& request);
std::vector<at::Tensor> slices_vmap(const SlicesRequest& request);
std::vector<at::Tensor> slices_legacy_vmap(const SlicesRequest& request);

// `result` without the dims of size 1 that `shape` lacks. A DTensor keeps its shards.
at::Tensor squeezed_to(at::Tensor result, c10::SymIntArrayRef shape);

// As a program's cast names it
inline std::string name_in_programs(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

}  // namespace thops::ops
