#pragma once

#include "core/base/environment.h"

// Tests set these variables to make a large GPU stand in for a smaller one.
namespace thops::cuda {

inline std::optional<uint32_t> architecture_cap() {
  return count_in_environment("THOPS_MAX_ARCHITECTURE", 70, "tenths of compute capability");
}

inline std::optional<uint32_t> multiprocessor_cap() {
  return count_in_environment("THOPS_MAX_MULTIPROCESSORS", 1, "multiprocessors");
}

// No supported GPU has less than Turing's 64 KiB.
inline std::optional<uint32_t> shared_memory_cap() {
  return count_in_environment("THOPS_MAX_SHARED_BYTES", 64 << 10, "bytes");
}

}  // namespace thops::cuda
