#pragma once

#include "core/fold.h"
#include "core/mode.h"
#include "core/permute.h"
#include "core/select.h"
#include "core/topk.h"

namespace thops::cpu {

// The CPU entry points of one instruction set.
struct Kernels {
  const char* instruction_set;
  void (*mode)(const ModeProblem&);
  void (*select)(const SelectProblem&);
  void (*topk)(const TopKProblem&);
  void (*fold)(const FoldProblem&);
  void (*permute)(const PermuteProblem&);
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
