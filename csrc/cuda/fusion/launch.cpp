#include <cuda.h>
#include <dlfcn.h>

#include <cstring>
#include <stdexcept>

#include "core/base/arithmetic.h"
#include "cuda/fusion/variant.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/nvrtc.h"

namespace thops::cuda {
namespace {

constexpr int kMaxArgumentWords = 32764 / 8;

// The runtime has these only from CUDA 12.8.
struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY);
  decltype(&cuGetErrorString) error_string = THOPS_LOAD_SYMBOL(library, cuGetErrorString);
  decltype(&cuCtxGetCurrent) current_context = THOPS_LOAD_SYMBOL(library, cuCtxGetCurrent);
  decltype(&cuLibraryLoadData) load = THOPS_LOAD_SYMBOL(library, cuLibraryLoadData);
  decltype(&cuLibraryGetKernel) find_kernel = THOPS_LOAD_SYMBOL(library, cuLibraryGetKernel);
  decltype(&cuLaunchKernel) launch = THOPS_LOAD_SYMBOL(library, cuLaunchKernel);

  void check(CUresult status) const {
    if (status == CUDA_SUCCESS) return;
    const char* message = "unknown";
    error_string(status, &message);
    throw std::runtime_error(std::string("thops::fused(): CUDA error: ") + message);
  }
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

// Kernels are never unloaded, since a CUDA graph may hold one. This keeps a program that was
// forgotten and comes back from loading its own again.
void* load_kernel(const std::string& source, int architecture) {
  static const Memo<CUkernel> loaded(SIZE_MAX);
  return *loaded.get(std::to_string(architecture) + source, [&] {
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    driver().check(driver().load(&library, compile(source, architecture).image.c_str(), nullptr,
                                 nullptr, 0, nullptr, nullptr, 0));
    driver().check(driver().find_kernel(&kernel, library, "thops_fused"));
    return kernel;
  });
}

int architecture_of(int device) {
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
  return 10 * major + minor;
}

int64_t count_blocks(const FusedProblem& problem, const FusedVariant& variant) {
  if (variant.tiled_dim == 0)
    return ceil_div(problem.count, kFusedThreads * variant.pack * variant.packs);
  int64_t tiles = 1;
  for (int dim = 0; dim < variant.rank; ++dim) tiles *= variant.radix(dim, problem.sizes[dim]);
  return tiles;
}

void fill_arguments(const FusedProblem& problem, const FusedVariant& variant, const FusedWords& at,
                    uint64_t* words) {
  words[FusedWords::kCount] = problem.count;
  for (int dim = 0; dim < at.rank; ++dim) {
    words[at.size(dim)] = problem.sizes[dim];
    words[at.radix(dim)] = variant.radix(dim, problem.sizes[dim]);
    words[at.reciprocal(dim)] = UINT64_MAX / words[at.radix(dim)] + 1;
  }
  for (int i = 0; i < at.outputs; ++i)
    words[at.output(i)] = reinterpret_cast<uintptr_t>(problem.outputs[i]);
  for (int i = 0; i < at.inputs; ++i) {
    const FusedProblem::Input& input = problem.inputs[i];
    words[at.input(i)] = reinterpret_cast<uintptr_t>(input.data);
    if (input.is_by_value)
      std::memcpy(&words[at.input(i)], input.data, width_of(problem.kernel.inputs[i].type));
    for (int dim = 0; dim < at.rank; ++dim) words[at.stride(i, dim)] = input.strides[dim];
  }
}

}  // namespace

void fused(Context& context, const FusedProblem& problem) {
  int device = 0;
  check(cudaGetDevice(&device));
  // A new thread has no context until the runtime needs one.
  CUcontext current = nullptr;
  driver().check(driver().current_context(&current));
  if (current == nullptr) check(cudaSetDevice(device));

  const FusedVariant variant = choose_variant(problem, architecture_of(device));
  const FusedWords positions(problem.kernel, variant.rank);
  const int64_t blocks = count_blocks(problem, variant);
  if (positions.total() > kMaxArgumentWords || blocks > INT32_MAX)
    throw std::runtime_error(
        "thops::fused(): the inputs have too many dims or elements for one CUDA launch");
  void* kernel = *problem.kernel.compiled.get(bytes_as_key(&variant), [&] {
    return load_kernel(generate_source(problem.kernel, variant), variant.architecture);
  });
  uint64_t words[kMaxArgumentWords];
  fill_arguments(problem, variant, positions, words);
  void* arguments[] = {words};
  driver().check(driver().launch(static_cast<CUfunction>(kernel), blocks, 1, 1, kFusedThreads, 1, 1,
                                 0, context.stream, arguments, nullptr));
}

}  // namespace thops::cuda
