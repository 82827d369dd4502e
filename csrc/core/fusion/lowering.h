#pragma once

#include "core/fusion/graph.h"
#include "core/fusion/syntax.h"

// The functions of the language, and the types that eager torch gives their results.
namespace thops::fuse {

class Lowering;
struct Value;

// How the shape of a function's result follows from those of its arguments. Those from Along on
// need slices.
enum class Shaping : uint8_t {
  Broadcast,
  First,
  Along,    // that of its argument
  Reduced,  // with size 1 in the dims of the slices
  Squeezed,
  Unsqueezed,
  Whole,  // that of all the program's arguments together
};

struct Function {
  std::string_view name;
  int arity;
  Value (*lower)(Lowering&, const Function&, const Value* arguments);
  int variant = 0;  // the Op or DType, where `lower` serves several
  Shaping shaping = Shaping::Broadcast;
  bool takes_correction = false;  // as its second argument, which is 1 if left out

  int shaping_arguments() const { return shaping == Shaping::First ? 1 : arity; }
};

// Null if there is none. Operators are functions too, named as in torch.
const Function* find_function(std::string_view name);

// What types depend on, besides the operands.
struct Setting {
  DType default_float;
  bool reduces_all_dims = false;  // so that a squeezed reduction has none
};

// There is one input for each parameter. Throws ProgramError.
TypedProgram lower(const Syntax& syntax, std::span<const Operand> inputs, const Setting& setting);

}  // namespace thops::fuse
