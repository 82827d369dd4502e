#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>

#include <functional>
#include <vector>

namespace thops::ops {

using Tensors = std::vector<at::Tensor>;

// All that a backward formula captures, apart from the shapes and dtypes of its inputs. Compiled
// autograd reuses a graph where these agree.
using Settings = std::vector<c10::IValue>;

// An operator's derivatives, as formulas of differentiable operators, which makes them good to any
// order. Both get `saved`, followed by the result if `saves_result`.
template <class Result>
struct BasicDerivatives {
  const char* name;
  Tensors inputs;  // undefined ones are skipped
  Tensors saved;
  bool saves_result;

  // One gradient per input; it may leave those undefined that `wanted` does not ask for. It
  // outlives the call, so it must not capture tensors.
  std::function<Tensors(const Result& grad, const Tensors& saved, const std::vector<bool>& wanted)>
      backward;

  // From one tangent per input, undefined where the input has none.
  c10::function_ref<Result(const Tensors& tangents, const Tensors& saved)> tangent;

  Settings settings;
};

using Derivatives = BasicDerivatives<at::Tensor>;
// Of several results, of which some may get an undefined gradient.
using JointDerivatives = BasicDerivatives<Tensors>;

// Records a fresh result in the autograd graph and gives it its tangent, as ATen's own operators
// do. torch::autograd::Function would be refused by torch.func and has no forward mode in C++.
void attach_derivatives(const at::Tensor& result, Derivatives derivatives);
void attach_joint_derivatives(const Tensors& results, JointDerivatives derivatives);

}  // namespace thops::ops
