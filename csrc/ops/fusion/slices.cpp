#include "ops/fusion/slices.h"

#include <algorithm>
#include <bit>
#include <map>

#include "core/strides/merge_dims.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/registration.h"

namespace thops::ops {
namespace {

using at::Tensor;
using fuse::OperandSet;
using LaunchSlices = c10::function_ref<void(const FusedSlicesProblem&)>;

// A result that is added up across slices is not written whole. Along the longest of its summed
// dims, the kernel adds slices i, i + count, i + 2 * count and so on in turn. The runs are as long
// as leaves enough of them to fill a GPU. This is a part of the documented order.
struct Runs {
  int64_t dim = -1;
  int64_t count = 0;

  auto operator<=>(const Runs&) const = default;
};

Runs runs_of(const SlicesCall& call, size_t result) {
  constexpr int64_t kWantedSums = 1 << 20;
  constexpr int64_t kLongestCounted = 1 << 14;  // Longer slices take many blocks each.
  constexpr int64_t kShortestRun = 8;
  constexpr int64_t kLongestRun = 64;
  const at::IntArrayRef shape = C10_AS_INTARRAYREF_SLOW(call.domain.shape);
  const int64_t rank = std::ssize(shape);
  Runs runs;
  int64_t slices = 1;
  int64_t length = 1;
  for (int64_t dim = 0; call.program->varies(result) && dim < rank; ++dim) {
    const bool is_across =
        call.domain.summed_dims(result).has(dim, rank) && !call.dims.has(dim, rank);
    if (is_across || call.dims.has(dim, rank)) (is_across ? slices : length) *= shape[dim];
    if (is_across && (runs.dim < 0 || shape[dim] > shape[runs.dim])) runs.dim = dim;
  }
  const int64_t elements = slices * lesser(length, kLongestCounted);
  if (runs.dim >= 0)
    runs.count =
        ceil_div(shape[runs.dim], std::clamp(elements / kWantedSums, kShortestRun, kLongestRun));
  return runs;
}

// The operands of one launch, and their dims.
class SlicesLaunch {
 public:
  SlicesLaunch(const SlicesCall& call, const fuse::StagedKernel& kernel, at::TensorList outputs,
               Runs runs)
      : call_(call),
        kernel_(kernel),
        shape_(C10_AS_INTARRAYREF_SLOW(call.domain.shape)),
        rank_(std::ssize(shape_)),
        count_(std::ssize(kernel.inputs) + std::ssize(outputs)),
        runs_(runs),
        words_(kernel.inputs.size()),
        strides_by_dim_(rank_ * (count_ + 1), 0) {
    for (const fuse::Kernel::Input& input : kernel.inputs) {
      const FusedArgument& argument = call.arguments[input.parameter];
      const Tensor& tensor = argument.tensor;
      int64_t& word = words_[operands_.size()];
      if (!tensor.defined()) word = argument.word();
      add_operand(tensor, tensor.defined() ? tensor.const_data_ptr() : &word,
                  kernel.input_varies[operands_.size()], false);
      operands_.back().is_by_value = !tensor.defined() || (tensor.is_cpu() && tensor.dim() == 0);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      add_operand(outputs[i], outputs[i].mutable_data_ptr(), kernel.output_varies[i],
                  kernel.output_accumulates[i]);
    }
  }

  void run(LaunchSlices launch) {
    at::DimVector along;
    at::DimVector across;
    for (int64_t dim = rank_ - 1; dim >= 0; --dim)
      (call_.dims.has(dim, rank_) ? along : across).push_back(dim);
    // A stride of 0 wraps, and comes last.
    std::ranges::sort(across, {}, [&](int64_t dim) {
      return std::pair(static_cast<uint64_t>(strides_along(dim)[lead_] - 1), -dim);
    });
    const bool has_runs = runs_.dim >= 0 && runs_.count > 0;
    const int64_t extent = has_runs ? shape_[runs_.dim] : 0;
    // One more stride marks a ragged dim, and keeps it from merging.
    if (has_runs && extent % runs_.count != 0) strides_along(runs_.dim)[count_] = 1;
    const int64_t length = add_dims(along);
    const auto slice_rank = static_cast<int>(merged_.size());
    const int64_t slices = add_dims(across);
    if (slices == 0) return;

    at::DimVector sizes;
    c10::SmallVector<int64_t, 32> strides(count_ * merged_.size(), 0);
    int ragged_dim = -1;
    for (const SharedDim& dim : merged_) {
      for (int64_t i = 0; !dim.strides.empty() && i < count_; ++i)
        strides[i * merged_.size() + sizes.size()] = dim.strides[i];
      if (!dim.strides.empty() && dim.strides[count_] != 0)
        ragged_dim = static_cast<int>(sizes.size());
      sizes.push_back(dim.size);
    }
    for (int64_t i = 0; i < count_; ++i) operands_[i].strides = &strides[i * merged_.size()];
    launch({kernel_, sizes, slice_rank, length, slices, operands_, lead_,
            has_runs ? ceil_div(extent, runs_.count) : 1, ragged_dim, extent});
  }

 private:
  std::span<int64_t> strides_along(int64_t dim) {
    return {&strides_by_dim_[dim * (count_ + 1)], static_cast<size_t>(count_ + 1)};
  }

  void add_operand(const Tensor& tensor, const void* data, bool varies, bool accumulates) {
    const auto index = static_cast<int>(operands_.size());
    int64_t elements = varies ? 1 : 0;
    for (int64_t dim = 0; dim < rank_; ++dim) {
      strides_along(dim)[index] = broadcast_stride(tensor, rank_ - 1 - dim);
      if (strides_along(dim)[index] != 0) elements *= tensor.size(dim - rank_);
    }
    if (elements > lead_elements_) std::tie(lead_, lead_elements_) = std::pair(index, elements);
    const bool moves = runs_.dim >= 0 && !accumulates;
    operands_.push_back({static_cast<std::byte*>(const_cast<void*>(data)), nullptr,
                         moves ? runs_.count * strides_along(runs_.dim)[index] : 0, false});
  }

  // Adds at least one, and returns the product of their sizes.
  int64_t add_dims(at::IntArrayRef dims) {
    const size_t before = merged_.size();
    merged_.resize(before + dims.size() + 1);
    DimMerger<SharedDim> merger({&merged_[before], dims.size()});
    int64_t product = 1;
    for (const int64_t dim : dims) {
      const int64_t size = dim == runs_.dim ? runs_.count : shape_[dim];
      merger.add_outer({size, strides_along(dim)});
      product *= size;
    }
    if (product <= 1) merged_[before] = {product, {}};
    merged_.resize(before + (product <= 1 ? 1 : merger.dims().size()));
    return product;
  }

  const SlicesCall& call_;
  const fuse::StagedKernel& kernel_;
  at::IntArrayRef shape_;
  int64_t rank_;
  int64_t count_;
  Runs runs_;
  c10::SmallVector<int64_t, 8> words_;
  c10::SmallVector<int64_t, 32> strides_by_dim_;
  c10::SmallVector<FusedSlicesProblem::Operand, 8> operands_;
  c10::SmallVector<SharedDim, 8> merged_;
  int lead_ = 0;
  int64_t lead_elements_ = 0;
};

Tensor new_result(const SlicesCall& call, size_t index, c10::SymIntArrayRef shape, DType type) {
  if (call.program->varies(index) && call.domain.summed_dims(index).from_last == 0)
    return call.new_output(shape, OperandSet().set(), type);
  return empty_on_device_of(call.on_device, shape, scalar_type_of(type));
}

// Computes those results into `results`. One that is to be added up is left in its working type.
void compute_results(const SlicesCall& call, const OperandSet& chosen,
                     const OperandSet& accumulated, Runs runs, std::vector<Tensor>& results,
                     LaunchSlices launch) {
  OperandSet widened;
  c10::SmallVector<Tensor, 4> outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!chosen[i]) continue;
    widened[i] = call.domain.summed_dims(i).from_last != 0;
    c10::SymDimVector shape = call.shape_of(i);
    if (accumulated[i]) shape[runs.dim] = runs.count;
    const DType type = call.program->typed.outputs[i].type;
    outputs.push_back(results[i] =
                          new_result(call, i, shape, widened[i] ? fuse::working_type(type) : type));
  }
  const auto kernel =
      call.program->staged_kernel(chosen, widened, accumulated, call.domain.contract);
  SlicesLaunch(call, *kernel, outputs, runs).run(launch);
}

// Results that are added up alike take one more call together.
void add_up_results(const SlicesCall& call, std::vector<Tensor>& results, LaunchSlices launch) {
  std::map<std::pair<DimSet, std::vector<int64_t>>, std::vector<size_t>> alike;
  for (size_t i = 0; i < results.size(); ++i) {
    if (const DimSet dims = call.domain.summed_dims(i).from_last; dims != 0)
      alike[{dims, results[i].sizes().vec()}].push_back(i);
  }
  for (const auto& [kind, members] : alike) {
    std::string parameters;
    std::string sums;
    std::vector<Tensor> parts;
    for (const size_t i : members) {
      const std::string name = (parts.empty() ? "x" : ",x") + std::to_string(parts.size());
      parameters += name;
      sums.append(parts.empty() ? "" : ",")
          .append(fuse::name_of(call.program->typed.outputs[i].type));
      sums += "(sum(x" + std::to_string(parts.size()) + "))";
      parts.push_back(results[i]);
    }
    const std::vector<Tensor> totals = evaluate_slices(
        {parameters.append("->").append(sums), parts, {}, {}, {parts[0].sym_sizes(), kind.first}},
        launch);
    for (size_t i = 0; i < members.size(); ++i) results[members[i]] = totals[i];
  }
}

using SlicesKernel = std::vector<Tensor>(const SlicesRequest&);

template <SlicesKernel* Kernel>
std::vector<Tensor> with_request(std::string_view text, at::TensorList inputs,
                                 at::ArrayRef<at::Scalar> numbers, at::IntArrayRef number_positions,
                                 c10::SymIntArrayRef shape, int64_t dims, at::IntArrayRef summed,
                                 bool contract) {
  return Kernel({text,
                 inputs,
                 numbers,
                 number_positions,
                 {shape, static_cast<DimSet>(dims), summed, contract}});
}

std::vector<Tensor> slices_compute(const SlicesRequest& request) {
  return evaluate_slices(request);
}

constexpr Operator<with_request<slices_compute>> kFusedSlices(
    "_fused_slices(str program, Tensor[] inputs, Scalar[] numbers, int[] number_positions, "
    "SymInt[] shape, int dims, int[] summed, bool contract) -> Tensor[]");

}  // namespace

SlicesCall::SlicesCall(const SlicesRequest& request)
    : MatchedCall(request.text, request.inputs, request.numbers, request.number_positions,
                  request.domain.slice_dims()),
      domain(request.domain) {
  const c10::SymIntArrayRef shape = domain.shape;
  TORCH_CHECK(shape.size() <= 64, "thops::fused(): the inputs have ", shape.size(),
              " dims, but at most 64 are supported");
  TORCH_CHECK_VALUE(domain.summed.empty() || domain.summed.size() == program->typed.outputs.size(),
                    "thops::_fused_slices(): summed must be empty, or have dims for each result");
  for (size_t i = 0; i < domain.summed.size(); ++i) {
    TORCH_CHECK_VALUE(domain.summed[i] == 0 || is_floating(program->typed.outputs[i].type),
                      "thops::_fused_slices(): only floats can be summed");
  }
  for (const Tensor& input : request.inputs) {
    bool fits = input.dim() <= std::ssize(shape);
    for (int64_t dim = 0; fits && dim < input.dim(); ++dim) {
      const c10::SymInt& size = input.sym_sizes()[dim];
      fits = TORCH_GUARD_OR_FALSE(size.sym_eq(1)) ||
             size.sym_eq(shape[shape.size() - input.dim() + dim]).expect_true(__FILE__, __LINE__);
    }
    TORCH_CHECK(fits, "thops::fused(): an input has shape ", input.sym_sizes(),
                ", but must broadcast to ", shape);
  }
}

c10::SymDimVector SlicesCall::shape_of(size_t result) const {
  return program->varies(result) ? c10::SymDimVector(domain.shape) : dims.reduce(domain.shape);
}

std::vector<Tensor> evaluate_slices(const SlicesRequest& request, LaunchSlices launch) {
  const SlicesCall call(request);
  const std::vector<fuse::Output>& outputs = call.program->typed.outputs;
  std::vector<Tensor> results(outputs.size());
  if (call.on_device.is_meta()) {
    for (size_t i = 0; i < outputs.size(); ++i)
      results[i] =
          new_result(call, i, call.domain.summed_dims(i).reduce(call.shape_of(i)), outputs[i].type);
    return results;
  }
  const auto run_on_device = [&](const FusedSlicesProblem& problem) {
    try {
      run_kernel(call.on_device.device(), problem);
    } catch (const std::out_of_range& error) {
      C10_THROW_ERROR(IndexError, c10::str("thops::fused(): an index for take ", error.what()));
    }
  };
  if (!launch) launch = run_on_device;

  OperandSet plain;
  std::map<Runs, OperandSet> accumulated;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Runs runs = call.domain.summed.empty() ? Runs() : runs_of(call, i);
    (runs.dim < 0 ? plain : accumulated[runs]).set(i);
  }
  for (const auto& [runs, chosen] : accumulated)
    compute_results(call, std::exchange(plain, {}) | chosen, chosen, runs, results, launch);
  if (plain.any()) compute_results(call, plain, {}, {}, results, launch);
  if (!call.domain.summed.empty()) add_up_results(call, results, launch);
  return results;
}

Tensor squeezed_to(Tensor result, c10::SymIntArrayRef shape) {
  const auto is_one = [](const c10::SymInt& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); };
  for (int64_t dim = result.dim() - 1, wanted = std::ssize(shape); dim >= wanted; --dim) {
    if (wanted > 0 && (!is_one(result.sym_size(dim)) || is_one(shape[wanted - 1]))) {
      --wanted;
    } else {
      result = result.squeeze(dim);
    }
  }
  return result;
}

std::vector<Tensor> dispatch_slices(const SlicesRequest& request) {
  const Domain& domain = request.domain;
  return kFusedSlices(request.text, request.inputs, request.numbers, request.number_positions,
                      domain.shape, static_cast<int64_t>(domain.dims), domain.summed,
                      domain.contract);
}

std::vector<Tensor> call_slices(std::string_view text, at::ArrayRef<FusedArgument> arguments,
                                const Domain& domain) {
  const SortedArguments sorted(arguments);
  return dispatch_slices({text, sorted.inputs, sorted.numbers, sorted.positions, domain});
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kFusedSlices.define_kernel(library, with_request<slices_autograd>, with_request<slices_vmap>);
  kFusedSlices.implement(library, c10::DispatchKey::Batched,
                         torch::CppFunction(with_request<slices_legacy_vmap>));
}

}  // namespace thops::ops
