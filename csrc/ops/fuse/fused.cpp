#include <ATen/ops/empty_strided.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/device.h"
#include "ops/fuse/call.h"
#include "ops/registration.h"
#include "thops/fusion.h"

#ifdef THOPS_WITH_CUDA
#include "cuda/fuse/compiler.h"
#include "cuda/fuse/variant.h"
#endif

namespace thops {

using at::Tensor;

namespace ops {
namespace {

using Launch = c10::function_ref<void(FusedProblem&)>;

// As in eager torch, outputs lie like the first input of their shape, so that channels stay last.
// Null if that means contiguous.
const Tensor* layout_model(const FusedCall& call, const OutputGroup& group) {
  const auto is_permuted = [](const FusedArgument& argument) {
    return argument.tensor.defined() && argument.tensor.dim() > 1 &&
           !argument.tensor.is_contiguous_or_false();
  };
  if (std::ranges::none_of(call.arguments, is_permuted)) return nullptr;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Tensor& tensor = call.arguments[i].tensor;
    if (group.sources[i] && tensor.defined() &&
        tensor.sym_sizes() == c10::SymIntArrayRef(group.shape) &&
        tensor.is_non_overlapping_and_dense()) {
      return is_permuted(call.arguments[i]) ? &tensor : nullptr;
    }
  }
  return nullptr;
}

Tensor new_output(const FusedCall& call, const OutputGroup& group, const Tensor* model,
                  at::ScalarType dtype) {
  if (model == nullptr) return empty_on_device_of(call.on_device, group.shape, dtype);
  if (model->is_meta())
    return at::empty_strided_symint(group.shape, model->sym_strides(),
                                    model->options().dtype(dtype));
  Tensor output = empty_on_device_of(*model, group.shape, dtype);
  output.unsafeGetTensorImpl()->set_sizes_and_strides(model->sizes(), model->strides());
  return output;
}

int64_t broadcast_stride(const Tensor& tensor, int64_t dims_after) {
  const int64_t dim = tensor.defined() ? tensor.dim() - 1 - dims_after : -1;
  return dim < 0 || tensor.sizes()[dim] == 1 ? 0 : tensor.strides()[dim];
}

int64_t word_of(const at::Scalar& number) {
  return number.isFloatingPoint() ? std::bit_cast<int64_t>(number.toDouble()) : number.toLong();
}

void run_kernel(const FusedCall& call, const fuse::Kernel& kernel, const Tensor& first_output,
                std::span<std::byte* const> outputs, Launch launch) {
  const at::IntArrayRef shape = first_output.sizes();
  const int64_t rank = std::ssize(shape);
  at::DimVector order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return first_output.strides()[dim]; });

  const size_t count = kernel.inputs.size();
  const auto argument = [&](size_t i) -> const FusedArgument& {
    return call.arguments[kernel.inputs[i].parameter];
  };
  const int64_t pitch = std::max<int64_t>(rank, 1);
  c10::SmallVector<int64_t, 32> strides(count * pitch, 0);
  at::DimVector sizes;
  for (const int64_t dim : order) {
    if (shape[dim] == 1) continue;
    const size_t next = sizes.size();
    bool merges = next > 0;
    for (size_t i = 0; i < count; ++i) {
      int64_t* own = &strides[i * pitch];
      own[next] = broadcast_stride(argument(i).tensor, rank - 1 - dim);
      merges = merges && own[next] == own[next - 1] * sizes.back();
    }
    if (merges) {
      sizes.back() *= shape[dim];
    } else {
      sizes.push_back(shape[dim]);
    }
  }
  if (sizes.empty()) sizes.push_back(1);

  c10::SmallVector<int64_t, 8> words(count);
  c10::SmallVector<FusedProblem::Input, 8> inputs;
  for (size_t i = 0; i < count; ++i) {
    const auto& [tensor, number] = argument(i);
    if (!tensor.defined()) words[i] = word_of(number);
    const void* data = tensor.defined() ? tensor.const_data_ptr() : &words[i];
    inputs.push_back({static_cast<const std::byte*>(data), &strides[i * pitch],
                      !tensor.defined() || (tensor.is_cpu() && tensor.dim() == 0)});
    // One element then needs no kernel of its own.
    if (first_output.numel() == 1 && !kernel.inputs[i].is_uniform) strides[i * pitch] = 1;
  }
  FusedProblem problem{kernel, sizes, first_output.numel(), inputs, outputs, false};
  launch(problem);
}

std::vector<Tensor> evaluate(const FusedCall& call, bool contract, Launch launch) {
  const std::vector<fuse::Output>& types = call.program->typed.outputs;
  std::vector<Tensor> results(types.size());
  for (const OutputGroup& group : call.groups) {
    const Tensor* model = layout_model(call, group);
    const Tensor* last = nullptr;
    c10::SmallVector<std::byte*, 4> outputs;
    for (size_t i = 0; i < types.size(); ++i) {
      if (!group.outputs[i]) continue;
      last = &(results[i] = new_output(call, group, model, scalar_type_of(types[i].type)));
      if (!last->is_meta()) outputs.push_back(static_cast<std::byte*>(last->mutable_data_ptr()));
    }
    if (!outputs.empty() && last->numel() > 0)
      run_kernel(call, *call.program->kernel(group.outputs, contract), *last, outputs, launch);
  }
  return results;
}

template <bool ForcesWideIndex>
std::vector<Tensor> fused_compute(std::string_view text, at::TensorList inputs, Numbers numbers,
                                  at::IntArrayRef number_positions, bool contract) {
  const FusedCall call(text, inputs, numbers, number_positions);
  return evaluate(call, contract, [&](FusedProblem& problem) {
    problem.forces_wide_index = ForcesWideIndex;
    THOPS_RUN_KERNEL(fused, call.on_device.device(), problem);
  });
}

// The parameters, and for each result the positions of those that give it its shape.
std::tuple<std::vector<std::string>, std::vector<std::vector<int64_t>>> describe_program(
    std::string_view text) {
  const auto parsed = parsed_program(text);
  std::vector<std::vector<int64_t>> results;
  for (const fuse::OperandSet& sources : parsed->shape_sources) {
    results.emplace_back();
    for (int64_t i = 0; i < fuse::kMaxOperands; ++i) {
      if (sources[i]) results.back().push_back(i);
    }
  }
  return {parsed->syntax.parameters, results};
}

// Compiles the kernels that these CPU tensors would need on a GPU, so that a machine without one
// can test that. Returns their sources, and how many came from the disk.
std::tuple<std::vector<std::string>, int64_t> compile_for_gpu(
    [[maybe_unused]] std::string_view text, [[maybe_unused]] at::TensorList inputs,
    [[maybe_unused]] int64_t architecture) {
#ifdef THOPS_WITH_CUDA
  std::vector<std::string> sources;
  int64_t from_disk = 0;
  TORCH_CHECK_TYPE(!inputs.empty(), "thops::fused(): got no tensor, but needs at least one");
  evaluate(FusedCall(text, inputs, {}, {}), false, [&](FusedProblem& problem) {
    const cuda::FusedVariant variant =
        cuda::choose_variant(problem, static_cast<int>(architecture));
    sources.push_back(cuda::generate_source(problem.kernel, variant));
    from_disk += cuda::compile(sources.back(), variant.architecture).was_on_disk;
  });
  return {sources, from_disk};
#else
  TORCH_CHECK_NOT_IMPLEMENTED(false, "thops was built without CUDA");
#endif
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  const std::string signature =
      "(str program, Tensor[] inputs, Scalar[]? numbers=None, int[] number_positions=[], *, bool "
      "contract=False) -> Tensor[]";
  define_operator<fused_compute<false>, fused_autograd, fused_vmap>(library, "fused" + signature);
  library.impl("fused", torch::dispatch(c10::DispatchKey::Batched, TORCH_FN(fused_legacy_vmap)));
  define_kernel<fused_compute<true>>(library, "_fused_with_wide_index" + signature);
  library.def("_describe_program(str program) -> (str[] parameters, int[][] results)",
              describe_program);
  library.def("_compile_for_gpu(str program, Tensor[] inputs, int architecture) -> (str[], int)",
              compile_for_gpu);
}

}  // namespace ops

std::vector<Tensor> fused(std::string_view program, at::TensorList inputs,
                          at::ArrayRef<at::Scalar> numbers, const FusedOptions& options) {
  return ops::dispatch_fused(program, inputs, numbers, options.number_positions, options.contract);
}

}  // namespace thops
