#pragma once

#include <string>

#include "cuda/runtime/context.h"

struct CUkern_st;

namespace thops::cuda {

// A launch takes no more than this many 64-bit arguments.
inline constexpr int kMaxArgumentWords = 32764 / 8;

// A kernel that NVRTC compiled, for any device of one architecture.
class THOPS_KERNELS_API GeneratedKernel {
 public:
  // `name` is that of an extern "C" kernel in `source`. Each source is loaded once in a process.
  GeneratedKernel(const std::string& source, const char* name, int architecture);

  static int current_device();

  // On the current device. A launch with more than 48 KiB needs this.
  void allow_shared_memory(int bytes) const;

  // A kernel with over 8 blocks in a cluster needs this.
  void allow_large_clusters() const;

  // `arguments` has the address of each of the kernel's.
  void launch(CUstream_st* stream, int blocks, int threads, int shared_bytes,
              void** arguments) const;

  // For caches that cannot name this class.
  explicit GeneratedKernel(void* handle) : handle_(static_cast<CUkern_st*>(handle)) {}
  void* handle() const { return handle_; }

 private:
  CUkern_st* handle_;
};

}  // namespace thops::cuda
