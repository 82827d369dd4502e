#pragma once

#include <ATen/core/Tensor.h>

#include "core/fusion/derivative.h"
#include "core/fusion/kernel.h"
#include "core/fusion/lowering.h"

namespace thops::ops {

// A program for one list of operand types, and all that has been derived from it.
struct SpecialisedProgram {
  explicit SpecialisedProgram(fuse::TypedProgram given);

  std::shared_ptr<const fuse::Kernel> kernel(const fuse::OperandSet& outputs, bool contract) const;
  std::shared_ptr<const fuse::Derivative> gradients(const fuse::OperandSet& outputs,
                                                    const fuse::OperandSet& inputs) const;
  std::shared_ptr<const fuse::Derivative> tangents(const fuse::OperandSet& outputs,
                                                   const fuse::OperandSet& inputs) const;
  // Those outputs alone, with all the parameters.
  std::shared_ptr<const fuse::Restated> restated(const fuse::OperandSet& outputs) const;

  fuse::TypedProgram typed;
  std::vector<fuse::OperandSet> differentiable;
  int64_t serial_number;  // that no other program of the process has

 private:
  Memo<fuse::Kernel> kernels_[2];
  Memo<fuse::Derivative> gradients_;
  Memo<fuse::Derivative> tangents_;
  Memo<fuse::Restated> restated_;
};

struct ParsedProgram {
  fuse::Syntax syntax;
  fuse::ShapeSources shape_sources;
  Memo<SpecialisedProgram> specialised;
};

// Raises ValueError for a bad program.
std::shared_ptr<const ParsedProgram> parsed_program(std::string_view text);

// Optional only because a schema cannot give such a list a default.
using Numbers = std::optional<at::ArrayRef<at::Scalar>>;

// A tensor, or a number if that is undefined.
struct FusedArgument {
  at::Tensor tensor;
  at::Scalar number = 0;

  // The number as kernels read it.
  int64_t word() const;
};

// Outputs of one shape, which one pass computes.
struct OutputGroup {
  fuse::OperandSet outputs;
  fuse::OperandSet sources;
  c10::SymDimVector shape;
};

// The operator's arguments, checked, and matched with the program's parameters.
struct FusedCall {
  FusedCall(std::string_view text, at::TensorList inputs, Numbers numbers,
            at::IntArrayRef number_positions);

  std::shared_ptr<const ParsedProgram> parsed;
  std::shared_ptr<const SpecialisedProgram> program;
  c10::SmallVector<FusedArgument, 6> arguments;
  c10::SmallVector<OutputGroup, 1> groups;
  at::Tensor on_device;  // an input that is where the outputs go
};

// Inductor copies a traced string into a comment of its code, which a line break would end. This is
// the program on one line where that could happen, and else empty.
std::string text_for_tracing(std::string_view text, at::TensorList inputs, Numbers numbers,
                             at::IntArrayRef number_positions);

// Calls the operator, through the dispatcher.
std::vector<at::Tensor> call_fused(std::string_view text, at::ArrayRef<FusedArgument> arguments,
                                   bool contract);

// The operator's Autograd and vmap kernels, and the signature of all of them
using FusedKernel = std::vector<at::Tensor>(std::string_view text, at::TensorList inputs,
                                            Numbers numbers, at::IntArrayRef number_positions,
                                            bool contract);
FusedKernel dispatch_fused;
FusedKernel fused_autograd;
FusedKernel fused_vmap;
FusedKernel fused_legacy_vmap;  // which autograd's is_grads_batched uses

}  // namespace thops::ops
