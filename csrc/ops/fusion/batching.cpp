// Under vmap a program is restated with its types spelled out, since a batch dim would otherwise
// make a 0-dim input count for more in their promotion.
#include <ATen/functorch/PlumbingHelper.h>
// After the other, whose own names would be ambiguous beside these
#include <ATen/LegacyVmapTransforms.h>

#include "ops/fusion/slices.h"
#include "ops/support/vmap.h"

namespace thops::ops {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;

// `physical` has one tensor for each input: itself, or that with `batch_dims` more dims in front.
FusedArguments with_batch_dims(const MatchedCall& call, const Tensors& physical, int64_t batch_dims,
                               int64_t rank) {
  FusedArguments arguments = call.arguments;
  auto next_input = physical.begin();
  for (auto& [tensor, number] : arguments) {
    if (!tensor.defined()) continue;
    const bool is_batched = next_input->dim() > tensor.dim();
    tensor = *next_input++;
    if (is_batched) tensor = tensor.to(call.on_device.device());
    while (is_batched && tensor.dim() < batch_dims + rank) tensor = tensor.unsqueeze(batch_dims);
  }
  return arguments;
}

// `wrap` takes a result that has those dims too.
Tensors run_batched(const FusedCall& call, const Tensors& physical, int64_t batch_dims,
                    bool contract, c10::function_ref<Tensor(const Tensor&)> wrap) {
  Tensors results(call.program->typed.outputs.size());
  for (const OutputGroup& group : call.groups) {
    const int64_t rank = std::ssize(group.shape);
    const FusedArguments arguments = with_batch_dims(call, physical, batch_dims, rank);
    const Tensors computed =
        call_fused(call.program->restated(group.outputs)->text, arguments, contract);
    for (size_t i = 0, next = 0; i < results.size(); ++i) {
      if (!group.outputs[i]) continue;
      Tensor result = computed[next++];
      const bool is_batched = result.dim() > rank;
      c10::SymDimVector shape = group.shape;
      if (is_batched)
        shape.insert(shape.begin(), result.sym_sizes().begin(),
                     result.sym_sizes().begin() + batch_dims);
      // full_like takes its shape from an input that the restated program does not read.
      if (result.sym_sizes() != c10::SymIntArrayRef(shape))
        result = result.expand_symint(shape).contiguous();
      results[i] = is_batched ? wrap(result) : result;
    }
  }
  return results;
}

Tensors run_batched(const SlicesCall& call, const Tensors& physical, int64_t batch_dims,
                    c10::function_ref<Tensor(const Tensor&)> wrap) {
  c10::SymDimVector shape(call.domain.shape);
  const int64_t rank = std::ssize(shape);
  const FusedArguments arguments = with_batch_dims(call, physical, batch_dims, rank);
  const auto* batched = std::ranges::find_if(arguments, [&](const FusedArgument& argument) {
    return argument.tensor.defined() && argument.tensor.dim() > rank;
  });
  const c10::SymIntArrayRef batch = batched->tensor.sym_sizes().slice(0, batch_dims);
  shape.insert(shape.begin(), batch.begin(), batch.end());
  Tensors results =
      call_slices(call.program->restated(fuse::OperandSet().set())->text, arguments,
                  {shape, call.domain.dims, call.domain.summed, call.domain.contract});
  for (Tensor& result : results) result = wrap(result);
  return results;
}

// Calls `unbatched`, or batched(physical inputs, how many batch dims, wrap).
template <class Unbatched, class Batched>
Tensors under_vmap(at::TensorList inputs, Unbatched unbatched, Batched batched) {
  namespace functorch = at::functorch;
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::DispatchKey::FuncTorchBatched);
  const int64_t level = current_vmap_level();
  if (!functorch::isBatchedAtLevel(inputs, level)) return unbatched();
  Tensors physical;
  for (const Tensor& input : inputs) {
    const auto [value, batch_dim] = functorch::unwrapTensorAtLevel(input, level);
    physical.push_back(batch_dim ? value.movedim(*batch_dim, 0) : value);
  }
  return batched(physical, 1,
                 [&](const Tensor& result) { return functorch::makeBatched(result, 0, level); });
}

template <class Batched>
Tensors under_legacy_vmap(at::TensorList inputs, Batched batched) {
  const auto views = at::MultiBatchVmapTransform::logicalToPhysical(inputs);
  Tensors physical;
  for (const at::VmapPhysicalView& view : views) physical.push_back(view.tensor());
  return batched(physical, views[0].numBatchDims(), [&](const Tensor& result) {
    return views[0].getPhysicalToLogicalMap().apply(result);
  });
}

}  // namespace

Tensors fused_vmap(std::string_view text, at::TensorList inputs, Numbers numbers,
                   at::IntArrayRef number_positions, bool contract) {
  if (parsed_program(text)->has_slices())
    return fused_along_last(text, inputs, numbers, number_positions, contract);
  return under_vmap(
      inputs, [&] { return dispatch_fused(text, inputs, numbers, number_positions, contract); },
      [&](const Tensors& physical, int64_t batch_dims, auto wrap) {
        return run_batched(FusedCall(text, inputs, numbers, number_positions), physical, batch_dims,
                           contract, wrap);
      });
}

Tensors fused_legacy_vmap(std::string_view text, at::TensorList inputs, Numbers numbers,
                          at::IntArrayRef number_positions, bool contract) {
  if (parsed_program(text)->has_slices())
    return fused_along_last(text, inputs, numbers, number_positions, contract);
  return under_legacy_vmap(inputs, [&](const Tensors& physical, int64_t batch_dims, auto wrap) {
    return run_batched(FusedCall(text, inputs, numbers, number_positions), physical, batch_dims,
                       contract, wrap);
  });
}

Tensors slices_vmap(const SlicesRequest& request) {
  return under_vmap(
      request.inputs, [&] { return dispatch_slices(request); },
      [&](const Tensors& physical, int64_t batch_dims, auto wrap) {
        return run_batched(SlicesCall(request), physical, batch_dims, wrap);
      });
}

Tensors slices_legacy_vmap(const SlicesRequest& request) {
  return under_legacy_vmap(request.inputs,
                           [&](const Tensors& physical, int64_t batch_dims, auto wrap) {
                             return run_batched(SlicesCall(request), physical, batch_dims, wrap);
                           });
}

}  // namespace thops::ops
