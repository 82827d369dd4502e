// Under vmap a program is restated with its types spelled out, since a batch dim would otherwise
// make a 0-dim input count for more in their promotion.
#include <ATen/functorch/PlumbingHelper.h>
// After the other, whose own names would be ambiguous beside these
#include <ATen/LegacyVmapTransforms.h>

#include "ops/fusion/call.h"
#include "ops/support/vmap.h"

namespace thops::ops {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;

// `physical` has one tensor for each input: itself, or that with `batch_dims` more dims in front.
// `wrap` takes a result that has those too.
Tensors run_batched(const FusedCall& call, const Tensors& physical, int64_t batch_dims,
                    bool contract, c10::function_ref<Tensor(const Tensor&)> wrap) {
  Tensors results(call.program->typed.outputs.size());
  for (const OutputGroup& group : call.groups) {
    const int64_t rank = std::ssize(group.shape);
    auto arguments = call.arguments;
    auto next_input = physical.begin();
    for (auto& [tensor, number] : arguments) {
      if (!tensor.defined()) continue;
      const bool is_batched = next_input->dim() > tensor.dim();
      tensor = *next_input++;
      if (is_batched) tensor = tensor.to(call.on_device.device());
      while (is_batched && tensor.dim() < batch_dims + rank) tensor = tensor.unsqueeze(batch_dims);
    }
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

}  // namespace

Tensors fused_vmap(std::string_view text, at::TensorList inputs, Numbers numbers,
                   at::IntArrayRef number_positions, bool contract) {
  namespace functorch = at::functorch;
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::DispatchKey::FuncTorchBatched);
  const int64_t level = current_vmap_level();
  if (!functorch::isBatchedAtLevel(inputs, level))
    return dispatch_fused(text, inputs, numbers, number_positions, contract);
  Tensors physical;
  for (const Tensor& input : inputs) {
    const auto [value, batch_dim] = functorch::unwrapTensorAtLevel(input, level);
    physical.push_back(batch_dim ? value.movedim(*batch_dim, 0) : value);
  }
  return run_batched(
      FusedCall(text, inputs, numbers, number_positions), physical, 1, contract,
      [&](const Tensor& result) { return functorch::makeBatched(result, 0, level); });
}

Tensors fused_legacy_vmap(std::string_view text, at::TensorList inputs, Numbers numbers,
                          at::IntArrayRef number_positions, bool contract) {
  const auto views = at::MultiBatchVmapTransform::logicalToPhysical(inputs);
  Tensors physical;
  for (const at::VmapPhysicalView& view : views) physical.push_back(view.tensor());
  return run_batched(FusedCall(text, inputs, numbers, number_positions), physical,
                     views[0].numBatchDims(), contract, [&](const Tensor& result) {
                       return views[0].getPhysicalToLogicalMap().apply(result);
                     });
}

}  // namespace thops::ops
