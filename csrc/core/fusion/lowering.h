#pragma once

#include "core/fusion/graph.h"
#include "core/fusion/syntax.h"

// The functions of the language, and the types that eager torch gives their results.
namespace thops::fuse {

class Lowering;
struct Value;

struct Function {
  std::string_view name;
  int arity;
  Value (*lower)(Lowering&, const Function&, const Value* arguments);
  int variant = 0;  // the Op or DType, where `lower` serves several
};

// Null if there is none. Operators are functions too, named as in torch.
const Function* find_function(std::string_view name);

// The parameters whose shapes each of these values broadcasts.
struct ShapeSources {
  // An in-place operator, whose result must have the shape of its target.
  struct Assignment {
    OperandSet target;
    OperandSet result;
    size_t offset;  // in the text
  };

  std::vector<OperandSet> results;
  std::vector<Assignment> assignments;
};

ShapeSources shape_sources(const Syntax& syntax);

// There is one input for each parameter. Throws ProgramError.
TypedProgram lower(const Syntax& syntax, std::span<const Operand> inputs, DType default_float);

}  // namespace thops::fuse
