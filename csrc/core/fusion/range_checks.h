#pragma once

#include "core/fusion/graph.h"
#include "core/fusion/syntax.h"

namespace thops::fuse {

// Throws ProgramError for the first of the program's RangeChecks that fails. `numbers` has a word
// for each parameter: an integer, or the bits of a double.
void check_ranges(const Syntax& syntax, const TypedProgram& program,
                  std::span<const int64_t> numbers);

}  // namespace thops::fuse
