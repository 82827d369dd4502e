#include "core/base/build_facts.h"

namespace thops {

const char* version_of_build() {
  return THOPS_VERSION;
}

const char* cuda_of_build() {
  return THOPS_CUDA_DESCRIPTION;
}

}  // namespace thops
