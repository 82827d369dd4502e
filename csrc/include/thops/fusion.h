#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

#include "thops/api.h"

namespace thops {

struct FusedOptions {
  bool contract = false;  // lets a * b + c round once
  // Which parameters the numbers are, in ascending order. By default they are the last.
  at::IntArrayRef number_positions = {};
  // What the program's reductions run through. An empty list means all dims.
  at::DimVector dim = {-1};
  bool keepdim = true;  // whether a reduction that is returned has those, with size 1
};

// Runs a program in one pass over memory, as in
//   fused("x, scale -> t = x * scale; where(t > 0, t, 0)", {x}, {2.5})[0]
// Programs are remembered by their text. Other values of `numbers` do not compile it again.
THOPS_API std::vector<at::Tensor> fused(std::string_view program, at::TensorList inputs,
                                        at::ArrayRef<at::Scalar> numbers = {},
                                        const FusedOptions& options = {});

// Writes the results into `out`, which may have any strides and may overlap the inputs. One of
// another shape is resized.
THOPS_API void fused_out(at::TensorList out, std::string_view program, at::TensorList inputs,
                         at::ArrayRef<at::Scalar> numbers = {}, const FusedOptions& options = {});

}  // namespace thops
