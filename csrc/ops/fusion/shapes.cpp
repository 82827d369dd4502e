// The shapes and layouts of a call's values.
#include <ATen/ops/empty_strided.h>

#include <algorithm>

#include "ops/fusion/call.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/reduction.h"

namespace thops::ops {
namespace {

using at::Tensor;
using fuse::OperandSet;

// Appends to `shape`'s front as needed. Returns false if the two do not broadcast.
bool broadcast(c10::SymDimVector& shape, c10::SymIntArrayRef sizes) {
  if (sizes.size() > shape.size())
    shape.insert(shape.begin(), sizes.size() - shape.size(), c10::SymInt(1));
  c10::SymInt* own = shape.end() - sizes.size();
  for (const c10::SymInt& size : sizes) {
    if (TORCH_GUARD_OR_FALSE(own->sym_eq(1))) {
      *own = size;
    } else if (!TORCH_GUARD_OR_FALSE(size.sym_eq(1)) &&
               !own->sym_eq(size).expect_true(__FILE__, __LINE__)) {
      return false;
    }
    ++own;
  }
  return true;
}

// Symbolic shapes that only happen to be equal stay apart, which costs a pass but adds no guard.
bool are_known_equal(c10::SymIntArrayRef a, c10::SymIntArrayRef b) {
  return std::ranges::equal(
      a, b, [](const auto& x, const auto& y) { return TORCH_STATICALLY_KNOWN_TRUE(x.sym_eq(y)); });
}

void check_assignments(const FusedCall& call) {
  for (const auto& [target, result, offset] : call.parsed->shape_sources.assignments) {
    bool is_tensor = false;
    for (size_t i = 0; i < call.arguments.size(); ++i)
      is_tensor |= target.all()[i] && call.arguments[i].tensor.defined();
    const c10::SymDimVector before = call.shape_from(target);
    const c10::SymDimVector after = call.shape_from(result);
    if (!is_tensor || before == after) continue;
    report({call.parsed->syntax.text, offset,
            c10::str("an in-place operator cannot store a result of shape ",
                     c10::SymIntArrayRef(after), " in a tensor of shape ",
                     c10::SymIntArrayRef(before))});
  }
}

void group_outputs(FusedCall& call) {
  const std::vector<fuse::Sources>& results = call.parsed->shape_sources.results;
  for (size_t output = 0; output < results.size(); ++output) {
    const OperandSet sources = results[output].all();
    c10::SymDimVector shape = call.shape_from(sources);
    if (call.dims.rank > std::ssize(shape))
      shape.insert(shape.begin(), call.dims.rank - shape.size(), c10::SymInt(1));
    auto* group = std::ranges::find_if(
        call.groups, [&](const OutputGroup& other) { return are_known_equal(other.shape, shape); });
    if (group == call.groups.end())
      group = &call.groups.emplace_back(OutputGroup{{}, {}, std::move(shape)});
    group->outputs.set(output);
    group->sources |= sources;
  }
}

// Null if the output is to be contiguous.
const Tensor* layout_model(const MatchedCall& call, c10::SymIntArrayRef shape,
                           const OperandSet& sources) {
  const auto is_permuted = [](const FusedArgument& argument) {
    return argument.tensor.defined() && argument.tensor.dim() > 1 &&
           !argument.tensor.is_contiguous_or_false();
  };
  if (std::ranges::none_of(call.arguments, is_permuted)) return nullptr;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Tensor& tensor = call.arguments[i].tensor;
    if (sources[i] && tensor.defined() && tensor.sym_sizes() == shape &&
        tensor.is_non_overlapping_and_dense()) {
      return is_permuted(call.arguments[i]) ? &tensor : nullptr;
    }
  }
  return nullptr;
}

}  // namespace

SliceDims SliceDims::of(const char* op, at::OptionalIntArrayRef dim, int64_t rank) {
  const DimSet from_first = reduced_dims(op, dim, rank);
  SliceDims dims{0, rank};
  for (int64_t each = 0; each < rank; ++each)
    dims.from_last = dims.from_last << 1 | (contains(from_first, each) ? 1 : 0);
  return dims;
}

c10::SymDimVector SliceDims::reduce(c10::SymIntArrayRef shape, bool keepdim) const {
  c10::SymDimVector reduced;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (!has(dim, std::ssize(shape))) {
      reduced.push_back(shape[dim]);
    } else if (keepdim) {
      reduced.emplace_back(1);
    }
  }
  return reduced;
}

bool SliceDims::are_spanned_by(c10::SymIntArrayRef shape) const {
  for (int64_t dim = 0; from_last != 0 && dim < std::ssize(shape); ++dim) {
    if (has(dim, std::ssize(shape)) && !TORCH_GUARD_OR_FALSE(shape[dim].sym_eq(1))) return true;
  }
  return false;
}

Tensor MatchedCall::new_output(c10::SymIntArrayRef shape, const OperandSet& sources,
                               DType type) const {
  const at::ScalarType dtype = scalar_type_of(type);
  const Tensor* model = layout_model(*this, shape, sources);
  if (model == nullptr) return empty_on_device_of(on_device, shape, dtype);
  if (model->is_meta())
    return at::empty_strided_symint(shape, model->sym_strides(), model->options().dtype(dtype));
  Tensor output = empty_on_device_of(*model, shape, dtype);
  output.unsafeGetTensorImpl()->set_sizes_and_strides(model->sizes(), model->strides());
  return output;
}

FusedCall::FusedCall(std::string_view text, at::TensorList inputs, Numbers numbers,
                     at::IntArrayRef number_positions, SliceDims dims)
    : MatchedCall(text, inputs, numbers, number_positions, dims) {
  check_assignments(*this);
  group_outputs(*this);
}

c10::SymDimVector FusedCall::shape_from(const OperandSet& sources) const {
  c10::SymDimVector shape;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& tensor = arguments[i].tensor;
    if (!sources[i] || !tensor.defined()) continue;
    const c10::SymDimVector before = shape;
    TORCH_CHECK(broadcast(shape, tensor.sym_sizes()),
                "thops::fused(): ", parsed->syntax.parameters[i], " has shape ", tensor.sym_sizes(),
                ", but must broadcast with ", c10::SymIntArrayRef(before));
  }
  return shape;
}

c10::SymDimVector FusedCall::shape_from(const fuse::Sources& sources) const {
  c10::SymDimVector shape = shape_from(sources.plain);
  for (const bool keepdim : {true, false}) {
    const c10::SymDimVector before = shape;
    const c10::SymDimVector reduced =
        dims.reduce(shape_from(keepdim ? sources.reduced : sources.squeezed), keepdim);
    TORCH_CHECK(broadcast(shape, reduced), "thops::fused(): a reduction has shape ",
                c10::SymIntArrayRef(reduced), ", but must broadcast with ",
                c10::SymIntArrayRef(before), ". It may need keepdim=True");
  }
  return shape;
}

int64_t broadcast_stride(const Tensor& tensor, int64_t dims_after) {
  const int64_t dim = tensor.defined() ? tensor.dim() - 1 - dims_after : -1;
  return dim < 0 || tensor.sizes()[dim] == 1 ? 0 : tensor.strides()[dim];
}

}  // namespace thops::ops
