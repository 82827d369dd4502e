#include "ops/fusion/call.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "core/fusion/range_checks.h"
#include "ops/support/checks.h"

namespace thops::ops {
namespace {

using at::Tensor;
using fuse::OperandSet;
using fuse::Strength;

constexpr size_t kRememberedPrograms = 1024;
constexpr size_t kRememberedBytes = 128 << 20;

// About what the remembered programs, and all that was derived from them, hold.
std::atomic<size_t> remembered_bytes = 0;

const Memo<ParsedProgram> programs(kRememberedPrograms);

fuse::Derivative counted(fuse::Derivative derivative) {
  remembered_bytes += derivative.program.text.capacity();
  return derivative;
}

DType type_of(at::ScalarType dtype) {
  return real_dtype("fused", dtype, "an input has dtype");
}

fuse::Operand operand_of(const FusedArgument& argument, SliceDims dims) {
  if (argument.tensor.defined())
    return {type_of(argument.tensor.scalar_type()),
            argument.tensor.dim() == 0 ? Strength::ZeroDim : Strength::Dimensioned,
            dims.are_spanned_by(argument.tensor.sym_sizes())};
  const at::ScalarType dtype = argument.number.type();
  TORCH_CHECK_NOT_IMPLEMENTED(dtype == at::kBool || dtype == at::kLong || dtype == at::kDouble,
                              "thops::fused(): a number is of type ", dtype,
                              ", but must be a bool, an int64 or a float");
  return {type_of(dtype), Strength::Number};
}

void match_arguments(MatchedCall& call, at::TensorList inputs, at::ArrayRef<at::Scalar> numbers,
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
    TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == at::kStrided && !tensor.is_nested(),
                                "thops::fused(): ", names[i],
                                " is sparse or nested, but must be a plain tensor");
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

void check_numbers(const MatchedCall& call) {
  if (call.program->typed.range_checks.empty()) return;
  c10::SmallVector<int64_t, 8> words;
  for (const FusedArgument& argument : call.arguments) {
    // A symbolic number is checked when the graph runs.
    if (argument.number.isSymbolic()) return;
    words.push_back(argument.word());
  }
  fuse::check_ranges(call.parsed->syntax, call.program->typed, words);
}

}  // namespace

int64_t FusedArgument::word() const {
  return number.isFloatingPoint() ? std::bit_cast<int64_t>(number.toDouble()) : number.toLong();
}

SpecialisedProgram::SpecialisedProgram(fuse::TypedProgram given)
    : typed(std::move(given)), differentiable(fuse::differentiable_inputs(typed)) {
  static std::atomic<int64_t> count = 0;
  serial_number = count++;
  // A node is in a vector with room to grow, and in a hash table.
  remembered_bytes += sizeof(*this) + 5 * sizeof(fuse::Node) * typed.graph.size();
}

std::shared_ptr<const fuse::Kernel> SpecialisedProgram::kernel(const OperandSet& outputs,
                                                               bool contract) const {
  return kernels_[contract].get(bytes_as_key(&outputs), [&] {
    fuse::Kernel kernel(typed, outputs, contract);
    remembered_bytes +=
        kernel.nodes.capacity() * (sizeof(fuse::Node) + sizeof(fuse::Schedule::Step));
    return kernel;
  });
}

std::shared_ptr<const fuse::StagedKernel> SpecialisedProgram::staged_kernel(
    const OperandSet& outputs, const OperandSet& widened, const OperandSet& accumulated,
    bool contract) const {
  const OperandSet key[] = {outputs, widened, accumulated};
  return staged_kernels_[contract].get(bytes_as_key(&key), [&] {
    fuse::StagedKernel kernel(typed, outputs, widened, accumulated, contract);
    remembered_bytes += (1 + 2 * kernel.rounds.size()) * kernel.nodes.size() *
                        (sizeof(fuse::Node) + sizeof(fuse::Schedule::Step));
    return kernel;
  });
}

std::shared_ptr<const fuse::Derivative> SpecialisedProgram::gradients(
    const fuse::GradientRequest& request) const {
  return gradients_.get(bytes_as_key(&request),
                        [&] { return counted(fuse::gradients(typed, request)); });
}

std::shared_ptr<const fuse::Restated> SpecialisedProgram::with_statistics(
    const fuse::Derivative& derivative) const {
  const std::vector<int>& positions = derivative.program.parameters;
  return with_statistics_.get(bytes_as_key(positions.data(), positions.size()), [&] {
    const std::vector<fuse::NodeId> statistics = fuse::statistics_of(typed);
    const size_t first = typed.inputs.size() + typed.outputs.size();
    std::vector<fuse::Output> outputs = typed.outputs;
    for (const size_t position : positions) {
      if (position < first) continue;
      const fuse::NodeId node = statistics[position - first];
      outputs.push_back({node, typed.graph[node].type});
    }
    auto program = fuse::restate(typed.graph, outputs, static_cast<int>(typed.inputs.size()));
    remembered_bytes += program.text.capacity();
    return program;
  });
}

std::shared_ptr<const fuse::Derivative> SpecialisedProgram::tangents(
    const OperandSet& outputs, const OperandSet& inputs) const {
  const OperandSet key[] = {outputs, inputs};
  return tangents_.get(bytes_as_key(&key),
                       [&] { return counted(fuse::tangents(typed, outputs, inputs)); });
}

std::shared_ptr<const fuse::Restated> SpecialisedProgram::restated(
    const OperandSet& outputs) const {
  return restated_.get(bytes_as_key(&outputs), [&] {
    std::vector<fuse::Output> chosen;
    for (size_t i = 0; i < typed.outputs.size(); ++i) {
      if (outputs[i]) chosen.push_back(typed.outputs[i]);
    }
    auto program = fuse::restate(typed.graph, chosen, static_cast<int>(typed.inputs.size()));
    remembered_bytes += program.text.capacity();
    return program;
  });
}

std::shared_ptr<const ParsedProgram> parsed_program(std::string_view text) {
  if (remembered_bytes > kRememberedBytes) {
    remembered_bytes = 0;
    programs.clear();
  }
  return programs.get(text, [&] {
    try {
      fuse::Syntax syntax = fuse::parse(text);
      fuse::ShapeSources sources = fuse::shape_sources(syntax);
      remembered_bytes += 2 * text.size() + syntax.terms.capacity() * sizeof(fuse::Term);
      return ParsedProgram{std::move(syntax), std::move(sources), Memo<SpecialisedProgram>()};
    } catch (const fuse::ProgramError& error) {
      C10_THROW_ERROR(ValueError, c10::str("thops::fused(): ", error.what()));
    }
  });
}

void report(const fuse::ProgramError& error) {
  C10_THROW_ERROR(Error, c10::str("thops::fused(): ", error.what()));
}

MatchedCall::MatchedCall(std::string_view text, at::TensorList inputs, Numbers numbers,
                         at::IntArrayRef number_positions, SliceDims dims)
    : parsed(parsed_program(text)), dims(dims) {
  TORCH_CHECK_TYPE(!inputs.empty(), "thops::fused(): got no tensor, but needs at least one");
  match_arguments(*this, inputs, numbers.value_or(at::ArrayRef<at::Scalar>()), number_positions);
  c10::SmallVector<fuse::Operand, 16> operands;
  for (const FusedArgument& argument : arguments) operands.push_back(operand_of(argument, dims));
  const fuse::Setting setting{type_of(c10::get_default_dtype_as_scalartype()),
                              std::popcount(dims.from_last) == dims.rank};
  // This one is for the key alone.
  operands.push_back({setting.default_float, Strength::Number, setting.reduces_all_dims});
  try {
    program = parsed->specialised.get(bytes_as_key(operands.data(), operands.size()), [&] {
      return SpecialisedProgram(
          fuse::lower(parsed->syntax, {operands.data(), arguments.size()}, setting));
    });
    check_numbers(*this);
  } catch (const fuse::ProgramError& error) {
    report(error);
  }
}

std::string text_for_tracing(std::string_view text, at::TensorList inputs, Numbers numbers,
                             at::IntArrayRef number_positions) {
  if (!at::areAnyTensorSubclassLike(inputs) || text.find_first_of("#\r\n") == std::string::npos)
    return {};
  // Checked first, so that an error points into the text as it was written.
  const FusedCall checked(text, inputs, numbers, number_positions);
  return fuse::on_one_line(text);
}

SortedArguments::SortedArguments(at::ArrayRef<FusedArgument> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].tensor.defined()) {
      inputs.push_back(arguments[i].tensor);
    } else {
      numbers.push_back(arguments[i].number);
      positions.push_back(static_cast<int64_t>(i));
    }
  }
}

std::vector<Tensor> call_fused(std::string_view text, at::ArrayRef<FusedArgument> arguments,
                               bool contract) {
  const SortedArguments sorted(arguments);
  return dispatch_fused(text, sorted.inputs, at::ArrayRef<at::Scalar>(sorted.numbers),
                        sorted.positions, contract);
}

}  // namespace thops::ops
