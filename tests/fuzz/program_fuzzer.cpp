// A libFuzzer target. Any text is refused with a ProgramError, or goes through every pass; and the
// programs that those passes write are themselves accepted, with the types that they should have.
#include <algorithm>
#include <cstdlib>

#include "core/fusion/derivative.h"
#include "core/fusion/lowering.h"
#include "core/fusion/shapes.h"
#include "core/fusion/stages.h"

namespace thops::fuse {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

// `operands` has those of the seeds too.
std::vector<Output> outputs_of(const Restated& program, const std::vector<Operand>& operands) {
  if (program.parameters.empty() || program.parameters.size() > kMaxOperands) return {};
  std::vector<Operand> inputs;
  inputs.reserve(program.parameters.size());
  for (const int position : program.parameters) inputs.push_back(operands.at(position));
  return lower(parse(program.text), inputs, {DType::Float64}).outputs;
}

void exercise(std::string_view text) {
  TypedProgram program;
  try {
    const Syntax syntax = parse(text);
    require(shape_sources(syntax).results.size() == syntax.results.size());
    require(parse(on_one_line(text)).terms.size() == syntax.terms.size());
    // A parameter's name chooses its type, so that the fuzzer can vary it.
    std::vector<Operand> inputs;
    inputs.reserve(syntax.parameters.size());
    for (const std::string& name : syntax.parameters)
      inputs.push_back({static_cast<DType>(name[0] % kDTypeCount),
                        name.size() == 2 ? Strength::ZeroDim : Strength::Dimensioned,
                        name.size() == 1 && !shape_sources(syntax).uses.empty()});
    program = lower(syntax, inputs, {DType::Float32});
  } catch (const ProgramError& error) {
    require(std::ranges::all_of(std::string_view(error.what()),
                                [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
    return;
  }
  const OperandSet all = OperandSet().set();
  require(StagedKernel(program, all, {}, {}, /*contract=*/true).outputs.size() ==
          program.outputs.size());

  const Restated again =
      restate(program.graph, program.outputs, static_cast<int>(program.inputs.size()));
  require(std::ranges::equal(outputs_of(again, program.inputs), program.outputs, {}, &Output::type,
                             &Output::type));

  std::vector<Operand> with_tangents = program.inputs;
  with_tangents.insert(with_tangents.end(), program.inputs.begin(), program.inputs.end());
  outputs_of(tangents(program, all, all).program, with_tangents);
  std::vector<Operand> with_gradients = program.inputs;
  for (const Output& output : program.outputs)
    with_gradients.push_back(
        {output.type, Strength::Dimensioned, program.graph[output.node].varies});
  for (const Output& gradient : outputs_of(gradients(program, {all, all}).program, with_gradients))
    require(is_floating(gradient.type));
}

}  // namespace
}  // namespace thops::fuse

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  thops::fuse::exercise({data, size});
  return 0;
}
