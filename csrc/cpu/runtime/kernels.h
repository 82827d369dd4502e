#pragma once

#include <string_view>

#include "core/base/entry_points.h"
#include "cpu/runtime/host.h"

namespace thops::cpu {

// The entry points of one instruction set.
struct Kernels {
  const char* instruction_set;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares that name
#define THOPS_MEMBER(name, Problem) void (*name)(const Problem&);
  THOPS_ENTRY_POINTS(THOPS_MEMBER)
#undef THOPS_MEMBER
};

// Makes all kernels use `host`, and returns those of "avx512" or "avx2", or else of the baseline.
// It must have returned before any kernel runs.
const Kernels& start_kernels(const Host& host, std::string_view instruction_set);

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

#ifdef THOPS_ISA
namespace THOPS_ISA {
#define THOPS_DECLARE(name, Problem) void name(const Problem& problem);
THOPS_ENTRY_POINTS(THOPS_DECLARE)
#undef THOPS_DECLARE
}  // namespace THOPS_ISA
#endif

}  // namespace thops::cpu
