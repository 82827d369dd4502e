#include "ops/fuse/call.h"

#include <c10/core/DefaultDtype.h>

#include <algorithm>

#include "core/fuse/lowering.h"
#include "ops/checks.h"
#include "ops/registration.h"

namespace thops::ops {
namespace {

using at::Tensor;
using fuse::OperandSet;
using fuse::Strength;
using fuse::Type;

constexpr size_t kRememberedPrograms = 1024;

constexpr at::ScalarType kScalarTypes[fuse::kTypeCount] = {
    at::kBool, at::kByte, at::kChar,     at::kShort, at::kInt,
    at::kLong, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};

Type type_of(at::ScalarType dtype) {
  real_dtype("fused", dtype, "an input has dtype");
  return static_cast<Type>(std::ranges::find(kScalarTypes, dtype) - kScalarTypes);
}

fuse::Operand operand_of(const FusedArgument& argument) {
  if (argument.tensor.defined())
    return {type_of(argument.tensor.scalar_type()),
            argument.tensor.dim() == 0 ? Strength::ZeroDim : Strength::Dimensioned};
  const at::ScalarType dtype = argument.number.type();
  TORCH_CHECK_NOT_IMPLEMENTED(dtype == at::kBool || dtype == at::kLong || dtype == at::kDouble,
                              "thops::fused(): a number is of type ", dtype,
                              ", but must be a bool, an int64 or a float");
  return {type_of(dtype), Strength::Number};
}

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

void match_arguments(FusedCall& call, at::TensorList inputs, at::ArrayRef<at::Scalar> numbers,
                     at::IntArrayRef positions) {
  const std::vector<std::string>& names = call.parsed->syntax.parameters;
  TORCH_CHECK_TYPE(inputs.size() + numbers.size() == names.size(),
                   "thops::fused(): the program takes ", names.size(), " arguments, but got ",
                   inputs.size() + numbers.size());
  const bool are_ordered =
      std::ranges::adjacent_find(positions, std::greater_equal()) == positions.end();
  TORCH_CHECK_VALUE(
      positions.empty() || (positions.size() == numbers.size() && are_ordered &&
                            positions.front() >= 0 && positions.back() < std::ssize(names)),
      "thops::fused(): number_positions is ", positions,
      ", but must be empty or give a parameter's position for each of the ", numbers.size(),
      " numbers, in ascending order");
  size_t taken = 0;  // of the numbers
  for (size_t i = 0; i < names.size(); ++i) {
    if (positions.empty()
            ? i >= inputs.size()
            : taken < positions.size() && positions[taken] == static_cast<int64_t>(i)) {
      call.arguments.push_back({{}, numbers[taken++]});
      continue;
    }
    const Tensor& tensor = inputs[i - taken];
    TORCH_CHECK_VALUE(tensor.defined(), "thops::fused(): ", names[i], " is an undefined tensor");
    call.arguments.push_back({tensor});
    if (!call.on_device.defined() || (call.on_device.is_cpu() && !tensor.is_cpu()))
      call.on_device = tensor;
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor& tensor = call.arguments[i].tensor;
    TORCH_CHECK(!tensor.defined() || tensor.device() == call.on_device.device() ||
                    (tensor.is_cpu() && tensor.dim() == 0),
                "thops::fused(): ", names[i], " is on ", tensor.device(), ", but must be on ",
                call.on_device.device(), " like the other tensors, or be a 0-dim CPU tensor");
  }
}

void group_outputs(FusedCall& call) {
  const std::vector<OperandSet>& all_sources = call.parsed->shape_sources;
  for (size_t output = 0; output < all_sources.size(); ++output) {
    c10::SymDimVector shape;
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const Tensor& tensor = call.arguments[i].tensor;
      if (!all_sources[output][i] || !tensor.defined()) continue;
      const c10::SymDimVector before = shape;
      TORCH_CHECK(broadcast(shape, tensor.sym_sizes()),
                  "thops::fused(): ", call.parsed->syntax.parameters[i], " has shape ",
                  tensor.sym_sizes(), ", but must broadcast with ", c10::SymIntArrayRef(before));
    }
    auto* group = std::ranges::find_if(
        call.groups, [&](const OutputGroup& other) { return are_known_equal(other.shape, shape); });
    if (group == call.groups.end())
      group = &call.groups.emplace_back(OutputGroup{{}, {}, std::move(shape)});
    group->outputs.set(output);
    group->sources |= all_sources[output];
  }
}

}  // namespace

at::ScalarType scalar_type_of(Type type) {
  return kScalarTypes[static_cast<int>(type)];
}

std::shared_ptr<const fuse::Kernel> SpecialisedProgram::kernel(const OperandSet& outputs,
                                                               bool contract) const {
  return kernels_[contract].get(bytes_as_key(&outputs),
                                [&] { return fuse::Kernel(typed, outputs, contract); });
}

std::shared_ptr<const fuse::Derivative> SpecialisedProgram::gradients(
    const OperandSet& outputs, const OperandSet& inputs) const {
  const OperandSet key[] = {outputs, inputs};
  return gradients_.get(bytes_as_key(&key),
                        [&] { return fuse::gradients(typed, outputs, inputs); });
}

std::shared_ptr<const fuse::Derivative> SpecialisedProgram::tangents(
    const OperandSet& outputs, const OperandSet& inputs) const {
  const OperandSet key[] = {outputs, inputs};
  return tangents_.get(bytes_as_key(&key), [&] { return fuse::tangents(typed, outputs, inputs); });
}

std::shared_ptr<const fuse::Restated> SpecialisedProgram::restated(
    const OperandSet& outputs) const {
  return restated_.get(bytes_as_key(&outputs), [&] {
    std::vector<fuse::Output> chosen;
    for (size_t i = 0; i < typed.outputs.size(); ++i) {
      if (outputs[i]) chosen.push_back(typed.outputs[i]);
    }
    return fuse::restate(typed.graph, chosen, static_cast<int>(typed.inputs.size()));
  });
}

std::shared_ptr<const ParsedProgram> parsed_program(std::string_view text) {
  static const Memo<ParsedProgram> programs(kRememberedPrograms);
  return programs.get(text, [&] {
    try {
      fuse::Syntax syntax = fuse::parse(text);
      std::vector<OperandSet> sources = fuse::shape_sources(syntax);
      return ParsedProgram{std::move(syntax), std::move(sources), Memo<SpecialisedProgram>()};
    } catch (const fuse::ProgramError& error) {
      C10_THROW_ERROR(ValueError, c10::str("thops::fused(): ", error.what()));
    }
  });
}

FusedCall::FusedCall(std::string_view text, at::TensorList inputs, Numbers numbers,
                     at::IntArrayRef number_positions)
    : parsed(parsed_program(text)) {
  match_arguments(*this, inputs, numbers.value_or(at::ArrayRef<at::Scalar>()), number_positions);
  c10::SmallVector<fuse::Operand, 16> operands;
  for (const FusedArgument& argument : arguments) operands.push_back(operand_of(argument));
  const Type default_float = type_of(c10::get_default_dtype_as_scalartype());
  operands.push_back({default_float, Strength::Number});  // for the key alone
  program = parsed->specialised.get(bytes_as_key(operands.data(), operands.size()), [&] {
    try {
      return SpecialisedProgram(
          fuse::lower(parsed->syntax, {operands.data(), arguments.size()}, default_float));
    } catch (const fuse::ProgramError& error) {
      C10_THROW_ERROR(Error, c10::str("thops::fused(): ", error.what()));
    }
  });
  group_outputs(*this);
}

std::vector<Tensor> dispatch_fused(std::string_view text, at::TensorList inputs, Numbers numbers,
                                   at::IntArrayRef number_positions, bool contract) {
  static const auto handle = find_operator<FusedKernel>("fused");
  TORCH_CHECK_TYPE(!inputs.empty(), "thops::fused(): got no tensor, but needs at least one");
  return handle.call(text, inputs, numbers, number_positions, contract);
}

std::vector<Tensor> call_fused(std::string_view text, at::ArrayRef<FusedArgument> arguments,
                               bool contract) {
  std::vector<Tensor> inputs;
  std::vector<at::Scalar> numbers;
  std::vector<int64_t> positions;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].tensor.defined()) {
      inputs.push_back(arguments[i].tensor);
    } else {
      numbers.push_back(arguments[i].number);
      positions.push_back(static_cast<int64_t>(i));
    }
  }
  return dispatch_fused(text, inputs, at::ArrayRef(numbers), positions, contract);
}

}  // namespace thops::ops
