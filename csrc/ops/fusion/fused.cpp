#include <ATen/native/Resize.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <cstring>

#include "core/strides/merge_dims.h"
#include "ops/fusion/slices.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/overlap.h"
#include "ops/support/registration.h"
#include "thops/fusion.h"

#ifdef THOPS_WITH_CUDA
#include "cuda/runtime/fused_source.h"
#include "cuda/runtime/nvrtc.h"
#endif

namespace thops {

using at::Tensor;

namespace ops {
namespace {

using Launch = c10::function_ref<void(FusedProblem&)>;

void run_program(const FusedCall& call, const fuse::Kernel& kernel, const Tensor& first_output,
                 std::span<std::byte* const> outputs, Launch launch) {
  const at::IntArrayRef shape = first_output.sizes();
  const int64_t rank = std::ssize(shape);
  at::DimVector order = all_dims(rank);
  std::ranges::sort(order, {}, [&](int64_t dim) { return first_output.strides()[dim]; });

  const size_t count = kernel.inputs.size();
  const auto argument = [&](size_t i) -> const FusedArgument& {
    return call.arguments[kernel.inputs[i].parameter];
  };
  c10::SmallVector<int64_t, 32> strides_by_dim(count * rank);
  c10::SmallVector<SharedDim, 8> room(rank);
  DimMerger<SharedDim> merger(room);
  for (const int64_t dim : order) {
    const std::span own(strides_by_dim.data() + dim * count, count);
    for (size_t i = 0; i < count; ++i)
      own[i] = broadcast_stride(argument(i).tensor, rank - 1 - dim);
    merger.add_outer({shape[dim], own});
  }

  // Kernels take the strides input by input.
  const int64_t pitch = std::max<int64_t>(rank, 1);
  c10::SmallVector<int64_t, 32> strides(count * pitch, 0);
  at::DimVector sizes;
  for (const SharedDim& dim : merger.dims()) {
    for (size_t i = 0; i < count; ++i) strides[i * pitch + sizes.size()] = dim.strides[i];
    sizes.push_back(dim.size);
  }
  if (sizes.empty()) sizes.push_back(1);

  c10::SmallVector<int64_t, 8> words(count);
  c10::SmallVector<FusedProblem::Input, 8> inputs;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& tensor = argument(i).tensor;
    if (!tensor.defined()) words[i] = argument(i).word();
    const void* data = tensor.defined() ? tensor.const_data_ptr() : &words[i];
    inputs.push_back({static_cast<const std::byte*>(data), &strides[i * pitch],
                      !tensor.defined() || (tensor.is_cpu() && tensor.dim() == 0)});
    // One element then needs no kernel of its own.
    if (first_output.numel() == 1 && !kernel.inputs[i].is_uniform) strides[i * pitch] = 1;
  }
  FusedProblem problem{kernel, sizes, first_output.numel(), inputs, outputs, false};
  launch(problem);
}

// The results are new tensors, unless `out` has them.
std::vector<Tensor> evaluate(const FusedCall& call, bool contract, Launch launch,
                             at::TensorList out = {}) {
  const std::vector<fuse::Output>& types = call.program->typed.outputs;
  std::vector<Tensor> results(types.size());
  for (const OutputGroup& group : call.groups) {
    const Tensor* last = nullptr;
    c10::SmallVector<std::byte*, 4> outputs;
    for (size_t i = 0; i < types.size(); ++i) {
      if (!group.outputs[i]) continue;
      last = &(results[i] = out.empty() ? call.new_output(group.shape, group.sources, types[i].type)
                                        : out[i]);
      if (!last->is_meta()) outputs.push_back(static_cast<std::byte*>(last->mutable_data_ptr()));
    }
    if (!outputs.empty() && last->numel() > 0)
      run_program(call, *call.program->kernel(group.outputs, contract), *last, outputs, launch);
  }
  return results;
}

template <bool ForcesWideIndex>
std::vector<Tensor> fused_compute(std::string_view text, at::TensorList inputs, Numbers numbers,
                                  at::IntArrayRef number_positions, bool contract) {
  const FusedCall call(text, inputs, numbers, number_positions);
  if (call.parsed->has_slices())
    return fused_along_last(text, inputs, numbers, number_positions, contract);
  return evaluate(call, contract, [&](FusedProblem& problem) {
    problem.forces_wide_index = ForcesWideIndex;
    run_kernel(call.on_device.device(), problem);
  });
}

void check_targets(at::TensorList inputs, at::TensorList out, at::ArrayRef<at::ScalarType> dtypes,
                   at::Device device) {
  TORCH_CHECK_TYPE(out.size() == dtypes.size(), "thops::fused(): out has ", out.size(),
                   " tensors, but the program has ", dtypes.size(), " results");
  TORCH_CHECK(
      std::ranges::none_of(inputs, wants_derivative) && std::ranges::none_of(out, wants_derivative),
      "thops::fused(): out= does not support automatic differentiation");
  for (size_t i = 0; i < out.size(); ++i) {
    TORCH_CHECK(out[i].scalar_type() == dtypes[i] && out[i].device() == device,
                "thops::fused(): out has dtype ", out[i].scalar_type(), " on ", out[i].device(),
                ", but must have dtype ", dtypes[i], " on ", device);
  }
}

// Calls visit(target, the shape that it must have) for each of `out`, after checking all but that.
template <class Visit>
void for_each_target(const FusedCall& call, at::TensorList inputs, at::TensorList out,
                     Visit visit) {
  c10::SmallVector<at::ScalarType, 4> dtypes;
  for (const fuse::Output& output : call.program->typed.outputs)
    dtypes.push_back(scalar_type_of(output.type));
  check_targets(inputs, out, dtypes, call.on_device.device());
  for (const OutputGroup& group : call.groups) {
    for (size_t i = 0; i < out.size(); ++i) {
      if (group.outputs[i]) visit(out[i], c10::SymIntArrayRef(group.shape));
    }
  }
}

bool share_memory(const Tensor& a, const Tensor& b) {
  return a.numel() > 0 && b.numel() > 0 && a.device() == b.device() &&
         may_overlap(footprint_of(a), footprint_of(b));
}

// Kernels write dense, aligned results that all lie alike. They read an element before they write
// it, so a lone result may be an input.
bool can_write_directly(at::TensorList inputs, at::TensorList out) {
  constexpr uintptr_t kAlignment = 64;
  return std::ranges::all_of(out, [&](const Tensor& target) {
    const auto is_safe = [&](const Tensor& input) {
      const bool is_target = input.const_data_ptr() == target.const_data_ptr() &&
                             input.element_size() == target.element_size() && input.dim() > 0 &&
                             input.sizes() == target.sizes() && input.strides() == target.strides();
      return (is_target && out.size() == 1) || !share_memory(input, target);
    };
    return target.is_non_overlapping_and_dense() && target.strides() == out[0].strides() &&
           reinterpret_cast<uintptr_t>(target.const_data_ptr()) % kAlignment == 0 &&
           std::ranges::all_of(inputs, is_safe);
  });
}

// The work of the out= form. torch.compile can trace a mutating operator only if it resizes
// nothing.
void fused_into(std::string_view text, at::TensorList inputs, at::TensorList out, Numbers numbers,
                at::IntArrayRef number_positions, bool contract) {
  const FusedCall call(text, inputs, numbers, number_positions);
  TORCH_CHECK(!call.parsed->has_slices(), "thops::_fused_into(): takes only elementwise programs");
  for_each_target(call, inputs, out, [](const Tensor& target, c10::SymIntArrayRef shape) {
    TORCH_CHECK(target.sym_sizes() == shape, "thops::fused(): out has shape ", target.sym_sizes(),
                ", but must have shape ", shape);
  });
  if (call.on_device.is_meta()) return;
  for (const Tensor& target : out) {
    const auto meets_target = [&](const Tensor& other) { return share_memory(other, target); };
    TORCH_CHECK((target.numel() == 0 || target.is_non_overlapping_and_dense() ||
                 !may_overlap_itself(footprint_of(target).layout)) &&
                    std::none_of(out.begin(), &target, meets_target),
                "thops::fused(): elements of out share memory, but each must have its own");
  }
  for (const Tensor& target : out) target.unsafeGetTensorImpl()->bump_version();
  const at::AutoDispatchBelowADInplaceOrView guard;
  const bool is_direct = can_write_directly(inputs, out);
  const auto launch = [&](FusedProblem& problem) { run_kernel(call.on_device.device(), problem); };
  const std::vector<Tensor> results =
      evaluate(call, contract, launch, is_direct ? out : at::TensorList());
  for (size_t i = 0; !is_direct && i < out.size(); ++i) out[i].copy_(results[i]);
}

constexpr Operator<fused_compute<false>> kFused(
    "fused(str program, Tensor[] inputs, Scalar[]? numbers=None, "
    "int[] number_positions=[], *, bool contract=False) -> Tensor[]");
constexpr Operator<fused_compute<true>> kFusedWithWideIndex(
    "_fused_with_wide_index(str program, Tensor[] inputs, Scalar[]? numbers=None, "
    "int[] number_positions=[], *, bool contract=False) -> Tensor[]");
constexpr Operator<fused_into> kFusedInto(
    "_fused_into(str program, Tensor[] inputs, Tensor(a!)[] out, Scalar[]? numbers, "
    "int[] number_positions, bool contract) -> ()");

void check_resizable(at::TensorList inputs, const Tensor& target, c10::SymIntArrayRef shape) {
  const auto is_in_target = [&](const Tensor& input) { return target.is_alias_of(input); };
  TORCH_CHECK(target.sym_sizes() == shape || std::ranges::none_of(inputs, is_in_target),
              "thops::fused(): out has shape ", target.sym_sizes(), ", but must have shape ", shape,
              ": it shares the storage of an input, and cannot be resized");
}

void resize_target(const Tensor& target, c10::SymIntArrayRef shape) {
  if (target.sym_sizes() != shape) at::native::resize_output_symint(target, shape);
}

// A later round may read what an earlier one would have overwritten, so the results are copied.
void fused_along_with_out(std::string_view text, at::TensorList inputs, Numbers numbers,
                          at::IntArrayRef number_positions, at::IntArrayRef dim, bool keepdim,
                          bool contract, at::TensorList out) {
  const std::vector<Tensor> results =
      fused_along(text, inputs, numbers, number_positions, dim, keepdim, contract);
  c10::SmallVector<at::ScalarType, 4> dtypes;
  for (const Tensor& result : results) dtypes.push_back(result.scalar_type());
  check_targets(inputs, out, dtypes, results[0].device());
  for (size_t i = 0; i < out.size(); ++i) check_resizable(inputs, out[i], results[i].sym_sizes());
  for (size_t i = 0; i < out.size(); ++i) {
    resize_target(out[i], results[i].sym_sizes());
    out[i].copy_(results[i]);
  }
}

void fused_with_out(std::string_view text, at::TensorList inputs, Numbers numbers,
                    at::IntArrayRef number_positions, bool contract, at::TensorList out) {
  if (parsed_program(text)->has_slices())
    return fused_along_with_out(text, inputs, numbers, number_positions, -1, true, contract, out);
  const FusedCall call(text, inputs, numbers, number_positions);
  for_each_target(call, inputs, out, [&](const Tensor& target, c10::SymIntArrayRef shape) {
    check_resizable(inputs, target, shape);
  });
  for_each_target(call, inputs, out, resize_target);
  const std::string line = text_for_tracing(text, inputs, numbers, number_positions);
  kFusedInto(line.empty() ? text : line, inputs, out, numbers, number_positions, contract);
}

// The parameters, and for each result the positions of those that give it its shape.
std::tuple<std::vector<std::string>, std::vector<std::vector<int64_t>>> describe_program(
    std::string_view text) {
  const auto parsed = parsed_program(text);
  std::vector<std::vector<int64_t>> results;
  for (const fuse::Sources& sources : parsed->shape_sources.results) {
    results.emplace_back();
    for (int64_t i = 0; i < fuse::kMaxOperands; ++i) {
      if (sources.all()[i]) results.back().push_back(i);
    }
  }
  return {parsed->syntax.parameters, results};
}

// Compiles the kernels that these CPU tensors would need on a GPU, so that a machine without one
// can test that. Returns their sources, and how many came from the disk.
std::tuple<std::vector<std::string>, int64_t> compile_for_gpu(
    [[maybe_unused]] std::string_view text, [[maybe_unused]] at::TensorList inputs,
    [[maybe_unused]] int64_t architecture, [[maybe_unused]] at::IntArrayRef dim,
    [[maybe_unused]] at::IntArrayRef summed) {
#ifdef THOPS_WITH_CUDA
  std::vector<std::string> sources;
  int64_t from_disk = 0;
  const auto compile = [&](const auto& problem) {
    sources.push_back(cuda::fused_source(problem, static_cast<int>(architecture)));
    from_disk += cuda::compile(sources.back(), static_cast<int>(architecture)).was_on_disk;
  };
  const FusedCall call(text, inputs, {}, {});
  if (call.parsed->has_slices()) {
    const c10::SymDimVector shape = call.shape_from(fuse::OperandSet().set());
    const SliceDims dims = SliceDims::of("fused", dim, std::ssize(shape));
    evaluate_slices({text, inputs, {}, {}, {shape, dims.from_last, summed, /*contract=*/true}},
                    compile);
  } else {
    evaluate(call, false, compile);
  }
  return {sources, from_disk};
#else
  TORCH_CHECK_NOT_IMPLEMENTED(false, "thops was built without CUDA");
#endif
}

}  // namespace

std::vector<Tensor> dispatch_fused(std::string_view text, at::TensorList inputs, Numbers numbers,
                                   at::IntArrayRef number_positions, bool contract) {
  TORCH_CHECK_TYPE(!inputs.empty(), "thops::fused(): got no tensor, but needs at least one");
  return kFused(text, inputs, numbers, number_positions, contract);
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kFused.define_kernel(library, fused_autograd, fused_vmap);
  kFused.implement(library, c10::DispatchKey::Batched, torch::CppFunction(fused_legacy_vmap));
  kFusedWithWideIndex.define_kernel(library, nullptr, nullptr);
  kFusedInto.define_kernel(library, nullptr, nullptr);
  kFusedInto.skip_autograd(library);
  define_composite(library,
                   "fused.out(str program, Tensor[] inputs, Scalar[]? numbers=None, "
                   "int[] number_positions=[], *, bool contract=False, Tensor(a!)[] out) -> ()",
                   fused_with_out);
  define_composite(library,
                   "fused.dim_out(str program, Tensor[] inputs, Scalar[]? numbers, "
                   "int[] number_positions, int[1] dim, bool keepdim=True, *, "
                   "bool contract=False, Tensor(a!)[] out) -> ()",
                   fused_along_with_out);
  library.def("_has_slices(str program) -> bool",
              [](std::string_view text) { return parsed_program(text)->has_slices(); });
  library.def("_describe_program(str program) -> (str[] parameters, int[][] results)",
              describe_program);
  library.def(
      "_compile_for_gpu(str program, Tensor[] inputs, int architecture, "
      "int[1] dim=-1, int[] summed=[]) -> (str[], int)",
      compile_for_gpu);
}

}  // namespace ops

std::vector<Tensor> fused(std::string_view program, at::TensorList inputs,
                          at::ArrayRef<at::Scalar> numbers, const FusedOptions& options) {
  if (ops::parsed_program(program)->has_slices()) {
    return ops::fused_along(program, inputs, numbers, options.number_positions, options.dim,
                            options.keepdim, options.contract);
  }
  return ops::dispatch_fused(program, inputs, numbers, options.number_positions, options.contract);
}

void fused_out(at::TensorList out, std::string_view program, at::TensorList inputs,
               at::ArrayRef<at::Scalar> numbers, const FusedOptions& options) {
  if (ops::parsed_program(program)->has_slices()) {
    return ops::fused_along_with_out(program, inputs, numbers, options.number_positions,
                                     options.dim, options.keepdim, options.contract, out);
  }
  ops::fused_with_out(program, inputs, numbers, options.number_positions, options.contract, out);
}

}  // namespace thops
