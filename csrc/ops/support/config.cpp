#include "thops/config.h"

#include <torch/library.h>
#include <torch/version.h>

#include <sstream>

#include "core/base/build_facts.h"
#include "ops/support/device.h"

namespace thops {

bool has_cuda() {
#ifdef THOPS_WITH_CUDA
  return true;
#else
  return false;
#endif
}

std::string show_config() {
  std::ostringstream text;
  text << "thops: " << version_of_build() << "\nbuilt for torch: " << TORCH_VERSION
       << "\nCPU instruction set: " << ops::cpu_kernels().instruction_set
       << "\nCPU threads: " << cpu::available_threads() << "\nCUDA: " << cuda_of_build() << '\n';
  return text.str();
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  library.def("has_cuda() -> bool", has_cuda);
  library.def("show_config() -> str", show_config);
}

}  // namespace thops
