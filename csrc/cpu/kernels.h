#pragma once

#include "core/mode.h"

namespace thops::cpu {

// The CPU entry points of one instruction set.
struct Kernels {
  const char* instruction_set;
  void (*mode)(const ModeProblem&);
};

// Those of the best instruction set that torch allows.
const Kernels& kernels();

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

}  // namespace thops::cpu
