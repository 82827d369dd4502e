#pragma once

#include <sys/mman.h>

#include <memory>

namespace thops::ops {

// Faulting in a large array 4 KiB at a time takes longer than most kernels do. This is only advice,
// which the system's setting for transparent huge pages overrules; NumPy gives the same.
inline void ask_for_huge_pages(void* start, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  std::align(kHugePage, kHugePage, start, bytes);
  madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

}  // namespace thops::ops
