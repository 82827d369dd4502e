#pragma once

#include <array>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/fusion/types.h"

// A program as written: names are resolved, and nothing has a type yet.
namespace thops::fuse {

inline constexpr size_t kMaxProgramBytes = 4 << 20;
inline constexpr int kMaxOperators = 1 << 16;
inline constexpr int kMaxNesting = 200;
inline constexpr int kMaxReductions = 256;

struct Function;

struct Term {
  const Function* function = nullptr;  // null for a parameter or a literal
  std::array<int, 3> arguments = {};   // earlier terms
  int parameter = -1;
  DType literal_type = DType::Bool;
  int64_t integer = 0;
  double real = 0;
  size_t offset = 0;  // in the text
};

struct Syntax {
  std::string text;
  std::vector<std::string> parameters;
  std::vector<Term> terms;
  std::vector<int> results;
};

// Its message gives the line, the column and the cause, and shows the place.
class ProgramError : public std::runtime_error {
 public:
  ProgramError(std::string_view text, size_t offset, const std::string& cause);
};

Syntax parse(std::string_view text);

// The same program with no comments or line breaks.
std::string on_one_line(std::string_view text);

}  // namespace thops::fuse
