// Unlike the other files of cpu/, this one is compiled once, for the baseline.
#include "cpu/runtime/host.h"

#include "cpu/runtime/kernels.h"

namespace thops::cpu {
namespace {

Host current_host;

}  // namespace

const Host& host() {
  return current_host;
}

const Kernels& start_kernels(const Host& host, [[maybe_unused]] std::string_view instruction_set) {
  current_host = host;
#ifdef THOPS_WITH_AVX
  if (instruction_set == "avx512") return avx512::kKernels;
  if (instruction_set == "avx2") return avx2::kKernels;
#endif
  return baseline::kKernels;
}

}  // namespace thops::cpu
