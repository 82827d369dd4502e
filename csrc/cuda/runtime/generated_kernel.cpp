#include "cuda/runtime/generated_kernel.h"

#include <cuda.h>
#include <dlfcn.h>

#include <stdexcept>

#include "core/cache/memo.h"
#include "cuda/runtime/check.h"
#include "cuda/runtime/nvrtc.h"

namespace thops::cuda {
namespace {

// The runtime has these only from CUDA 12.8.
struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY);
  decltype(&cuGetErrorString) error_string = THOPS_LOAD_SYMBOL(library, cuGetErrorString);
  decltype(&cuCtxGetCurrent) current_context = THOPS_LOAD_SYMBOL(library, cuCtxGetCurrent);
  decltype(&cuLibraryLoadData) load = THOPS_LOAD_SYMBOL(library, cuLibraryLoadData);
  decltype(&cuLibraryGetKernel) find_kernel = THOPS_LOAD_SYMBOL(library, cuLibraryGetKernel);
  decltype(&cuCtxGetDevice) current_device = THOPS_LOAD_SYMBOL(library, cuCtxGetDevice);
  decltype(&cuKernelSetAttribute) set_attribute = THOPS_LOAD_SYMBOL(library, cuKernelSetAttribute);
  decltype(&cuLaunchKernel) launch = THOPS_LOAD_SYMBOL(library, cuLaunchKernel);

  void check(CUresult status) const {
    if (status == CUDA_SUCCESS) return;
    const char* message = "unknown";
    error_string(status, &message);
    throw std::runtime_error(std::string("thops: CUDA error: ") + message);
  }
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

// A new thread has no context until the runtime needs one.
void make_context_current() {
  CUcontext current = nullptr;
  driver().check(driver().current_context(&current));
  if (current != nullptr) return;
  int device = 0;
  check(cudaGetDevice(&device));
  check(cudaSetDevice(device));
}

void set_attribute(CUkernel kernel, CUfunction_attribute attribute, int value) {
  driver().check(
      driver().set_attribute(attribute, value, kernel, GeneratedKernel::current_device()));
}

}  // namespace

GeneratedKernel::GeneratedKernel(const std::string& source, const char* name, int architecture) {
  // Kernels are never unloaded, since a CUDA graph may hold one. This keeps a program that was
  // forgotten and comes back from loading its own again.
  static const Memo<CUlibrary> loaded(SIZE_MAX);
  CUlibrary library = *loaded.get(std::to_string(architecture) + source, [&] {
    make_context_current();
    CUlibrary made = nullptr;
    driver().check(driver().load(&made, compile(source, architecture).image.c_str(), nullptr,
                                 nullptr, 0, nullptr, nullptr, 0));
    return made;
  });
  driver().check(driver().find_kernel(&handle_, library, name));
}

int GeneratedKernel::current_device() {
  make_context_current();
  CUdevice device = 0;
  driver().check(driver().current_device(&device));
  return device;
}

void GeneratedKernel::allow_shared_memory(int bytes) const {
  set_attribute(handle_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
}

void GeneratedKernel::allow_large_clusters() const {
  set_attribute(handle_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

void GeneratedKernel::launch(CUstream_st* stream, int blocks, int threads, int shared_bytes,
                             void** arguments) const {
  make_context_current();
  driver().check(driver().launch(reinterpret_cast<CUfunction>(handle_), blocks, 1, 1, threads, 1, 1,
                                 shared_bytes, stream, arguments, nullptr));
}

}  // namespace thops::cuda
