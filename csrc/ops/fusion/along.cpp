// A program with reductions, as users call it. This checks that its slices mean what they would in
// eager torch, and then runs each group of its results.
#include <algorithm>
#include <bit>

#include "ops/fusion/slices.h"
#include "ops/support/registration.h"

namespace thops::ops {
namespace {

using at::Tensor;
using fuse::OperandSet;
using fuse::Shaping;

class SliceChecks {
 public:
  SliceChecks(const FusedCall& call, at::IntArrayRef dim)
      : call_(call), dim_(dim), whole_(call.shape_from(OperandSet().set())) {}

  void run() const {
    const fuse::Syntax& syntax = call_.parsed->syntax;
    for (const auto& [term, operand, second] : call_.parsed->shape_sources.uses) {
      const fuse::Function& function = *term->function;
      if (function.shaping == Shaping::Whole) continue;
      check_value(operand, term->offset);
      check_value(second, term->offset);
      if (function.shaping != Shaping::Unsqueezed)
        check_operand(operand, function.name, term->offset);
      if (!is_aligned(second.squeezed)) refuse(term->offset, kNeedsKeepdim);
    }
    for (size_t i = 0; i < syntax.results.size(); ++i)
      check_value(call_.parsed->shape_sources.results[i], syntax.terms[syntax.results[i]].offset);
  }

 private:
  static constexpr const char* kNeedsKeepdim =
      "a reduction that has lost its dim meets a value that still has it. Use keepdim=True, and "
      "give a tensor with one value for each slice size 1 in that dim";

  std::string describe(size_t offset, const std::string& cause) const {
    return c10::str("thops::fused(): ",
                    fuse::ProgramError(call_.parsed->syntax.text, offset, cause).what());
  }

  [[noreturn]] void refuse(size_t offset, const std::string& cause) const {
    C10_THROW_ERROR(Error, describe(offset, cause));
  }

  // Whether the dims that it has lost were its first, so that the others still broadcast alike.
  bool is_aligned(const OperandSet& squeezed) const {
    const int64_t rank = std::ssize(call_.shape_from(squeezed));
    for (int64_t dim = 1; dim < rank; ++dim) {
      if (call_.dims.has(dim, rank) && !call_.dims.has(dim - 1, rank)) return false;
    }
    return true;
  }

  void check_value(const fuse::Sources& sources, size_t offset) const {
    if (sources.squeezed.any() && !is_aligned(sources.squeezed) &&
        !call_.shape_from(sources.plain | sources.reduced).empty())
      refuse(offset, kNeedsKeepdim);
    if (std::has_single_bit(call_.dims.from_last)) return;
    const c10::SymDimVector shape = call_.shape_from(sources.plain);
    if (!call_.dims.are_spanned_by(shape)) return;
    for (int64_t dim = 0, rank = call_.dims.rank; dim < rank; ++dim) {
      const int64_t own = dim - (rank - std::ssize(shape));
      if (!call_.dims.has(dim, rank) || (own < 0 ? c10::SymInt(1) : shape[own]) == whole_[dim])
        continue;
      refuse(offset, c10::str("this has shape ", c10::SymIntArrayRef(shape),
                              ", but in the reduced dims it must have the sizes of ",
                              c10::SymIntArrayRef(whole_), ", or only sizes of 1"));
    }
  }

  void check_operand(const fuse::Sources& operand, std::string_view name, size_t offset) const {
    if (operand.squeezed.any() && !is_aligned(operand.squeezed))
      refuse(offset, "a program reduces along one choice of dims, which this operand has lost");
    const c10::SymDimVector shape = call_.shape_from(operand);
    const int64_t rank = std::max<int64_t>(std::ssize(shape), 1);
    for (const int64_t dim : dim_) {
      TORCH_CHECK_INDEX(
          dim < 0 ? rank >= -dim : rank >= call_.dims.rank,
          describe(offset, c10::str(name, " has an operand of shape ", c10::SymIntArrayRef(shape),
                                    ", but dim ", dim, " is one of ", c10::SymIntArrayRef(whole_),
                                    ". Give it size 1 in the dims that it lacks")));
    }
    for (int64_t dim = 0; (name == "amax" || name == "amin") && dim < std::ssize(shape); ++dim) {
      TORCH_CHECK_INDEX(
          !call_.dims.has(dim, std::ssize(shape)) || TORCH_GUARD_OR_TRUE(shape[dim].sym_ne(0)),
          describe(offset, c10::str(name, " has empty slices, but needs an element")));
    }
  }

  const FusedCall& call_;
  at::IntArrayRef dim_;
  c10::SymDimVector whole_;
};

std::vector<Tensor> run_group(const FusedCall& call, const OutputGroup& group, bool contract) {
  // The others need not fit the group's shape. Its program has all types spelled out, and does not
  // read them.
  FusedArguments arguments = call.arguments;
  bool has_device = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!group.sources[i]) arguments[i] = {};
    has_device |=
        arguments[i].tensor.defined() && arguments[i].tensor.device() == call.on_device.device();
  }
  for (size_t i = 0; !has_device; ++i) {
    has_device = call.arguments[i].tensor.is_same(call.on_device);
    if (has_device) arguments[i].tensor = call.on_device.new_empty({});
  }
  return call_slices(call.program->restated(group.outputs)->text, arguments,
                     {group.shape, call.dims.from_last, {}, contract});
}

constexpr Operator<fused_along> kFusedAlong(
    "fused.dim(str program, Tensor[] inputs, Scalar[]? numbers, int[] number_positions, "
    "int[1] dim, bool keepdim=True, *, bool contract=False) -> Tensor[]");

}  // namespace

std::vector<Tensor> fused_along(std::string_view text, at::TensorList inputs, Numbers numbers,
                                at::IntArrayRef number_positions, at::IntArrayRef dim, bool keepdim,
                                bool contract) {
  if (!parsed_program(text)->has_slices())
    return dispatch_fused(text, inputs, numbers, number_positions, contract);
  int64_t rank = 0;
  for (const Tensor& input : inputs) rank = std::max(rank, input.dim());
  const FusedCall call(text, inputs, numbers, number_positions, SliceDims::of("fused", dim, rank));
  SliceChecks(call, dim).run();

  const std::vector<fuse::Sources>& sources = call.parsed->shape_sources.results;
  std::vector<Tensor> results(sources.size());
  for (const OutputGroup& group : call.groups) {
    const std::vector<Tensor> computed = run_group(call, group, contract);
    for (size_t i = 0, next = 0; i < results.size(); ++i) {
      if (!group.outputs[i]) continue;
      c10::SymDimVector shape = call.shape_from(sources[i]);
      if (!keepdim && sources[i].reduced.any() &&
          !call.dims.are_spanned_by(call.shape_from(sources[i].plain)))
        shape = call.dims.reduce(shape, /*keepdim=*/false);
      results[i] = squeezed_to(computed[next++], shape);
    }
  }
  return results;
}

std::vector<Tensor> fused_along_last(std::string_view text, at::TensorList inputs, Numbers numbers,
                                     at::IntArrayRef number_positions, bool contract) {
  return fused_along(text, inputs, numbers, number_positions, -1, /*keepdim=*/true, contract);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kFusedAlong.define_composite(library);
}

}  // namespace thops::ops
