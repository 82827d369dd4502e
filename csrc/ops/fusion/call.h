#pragma once

#include <ATen/core/Tensor.h>

#include "core/fusion/derivative.h"
#include "core/fusion/lowering.h"
#include "core/fusion/shapes.h"
#include "core/fusion/stages.h"
#include "core/strides/plan_slices.h"

namespace thops::ops {

// A program for one list of operand types, and all that has been derived from it.
struct SpecialisedProgram {
  explicit SpecialisedProgram(fuse::TypedProgram given);

  std::shared_ptr<const fuse::Kernel> kernel(const fuse::OperandSet& outputs, bool contract) const;
  std::shared_ptr<const fuse::StagedKernel> staged_kernel(const fuse::OperandSet& outputs,
                                                          const fuse::OperandSet& widened,
                                                          const fuse::OperandSet& accumulated,
                                                          bool contract) const;
  std::shared_ptr<const fuse::Derivative> gradients(const fuse::GradientRequest& request) const;
  std::shared_ptr<const fuse::Derivative> tangents(const fuse::OperandSet& outputs,
                                                   const fuse::OperandSet& inputs) const;
  // Those outputs alone, with all the parameters.
  std::shared_ptr<const fuse::Restated> restated(const fuse::OperandSet& outputs) const;
  // All outputs, and after them the statistics that this derivative takes.
  std::shared_ptr<const fuse::Restated> with_statistics(const fuse::Derivative& derivative) const;

  bool varies(size_t output) const { return typed.graph[typed.outputs[output].node].varies; }

  fuse::TypedProgram typed;
  std::vector<fuse::OperandSet> differentiable;
  int64_t serial_number;  // that no other program of the process has

 private:
  Memo<fuse::Kernel> kernels_[2];
  Memo<fuse::StagedKernel> staged_kernels_[2];
  Memo<fuse::Derivative> gradients_;
  Memo<fuse::Derivative> tangents_;
  Memo<fuse::Restated> restated_;
  Memo<fuse::Restated> with_statistics_;
};

struct ParsedProgram {
  fuse::Syntax syntax;
  fuse::ShapeSources shape_sources;
  Memo<SpecialisedProgram> specialised;

  bool has_slices() const { return !shape_sources.uses.empty(); }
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

using FusedArguments = c10::SmallVector<FusedArgument, 6>;

// The operator's own form of them.
struct SortedArguments {
  explicit SortedArguments(at::ArrayRef<FusedArgument> arguments);

  c10::SmallVector<at::Tensor, 6> inputs;
  c10::SmallVector<at::Scalar, 4> numbers;
  at::DimVector positions;
};

// The dims that slices run through. Since shapes broadcast from the last dim, bit 0 is that one.
struct SliceDims {
  DimSet from_last = 0;
  int64_t rank = -1;  // of all the inputs together

  // Checks `dim`, of which none means all.
  static SliceDims of(const char* op, at::OptionalIntArrayRef dim, int64_t rank);

  bool has(int64_t dim, int64_t own_rank) const {
    return own_rank - dim <= 64 && contains(from_last, own_rank - 1 - dim);
  }
  // With size 1 in these dims, or without them
  c10::SymDimVector reduce(c10::SymIntArrayRef shape, bool keepdim = true) const;
  bool are_spanned_by(c10::SymIntArrayRef shape) const;
};

// The operator's arguments, checked, and matched with the program's parameters.
struct MatchedCall {
  MatchedCall(std::string_view text, at::TensorList inputs, Numbers numbers,
              at::IntArrayRef number_positions, SliceDims dims);

  // Like the first input of that shape among `sources`, so that channels stay last as they do in
  // eager torch. Otherwise it is contiguous.
  at::Tensor new_output(c10::SymIntArrayRef shape, const fuse::OperandSet& sources,
                        DType type) const;

  std::shared_ptr<const ParsedProgram> parsed;
  std::shared_ptr<const SpecialisedProgram> program;
  FusedArguments arguments;
  SliceDims dims;
  at::Tensor on_device;  // an input that is where the outputs go
};

// Outputs that one pass computes, over elements of one shape.
struct OutputGroup {
  fuse::OperandSet outputs;
  fuse::OperandSet sources;
  c10::SymDimVector shape;
};

// A call whose shapes follow from its inputs', as they would in eager torch.
struct FusedCall : MatchedCall {
  FusedCall(std::string_view text, at::TensorList inputs, Numbers numbers,
            at::IntArrayRef number_positions, SliceDims dims = {});

  c10::SymDimVector shape_from(const fuse::OperandSet& sources) const;
  c10::SymDimVector shape_from(const fuse::Sources& sources) const;

  c10::SmallVector<OutputGroup, 1> groups;
};

// Raises RuntimeError.
[[noreturn]] void report(const fuse::ProgramError& error);

int64_t broadcast_stride(const at::Tensor& tensor, int64_t dims_after);

// A dim of a call, with the stride of each operand along it.
struct SharedDim {
  int64_t size;
  std::span<const int64_t> strides;

  friend auto strides_of(const SharedDim& dim) { return dim.strides; }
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
FusedKernel fused_along_last;  // for a program with slices
FusedKernel dispatch_fused;
FusedKernel fused_autograd;
FusedKernel fused_vmap;
FusedKernel fused_legacy_vmap;  // which autograd's is_grads_batched uses

}  // namespace thops::ops
