#include "ops/support/device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include <atomic>
#include <limits>

#include "core/base/build_facts.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/kernels.h"
#include "ops/support/huge_pages.h"

// torch's CUDA side is reached through its device-independent interfaces, so the binding needs
// neither the CUDA toolkit's headers nor its libraries.
namespace thops::ops {
namespace {

c10::Allocator& cuda_allocator() {
  return *at::detail::getCUDAHooks().getCUDADeviceAllocator();
}

class TorchContext final : public cuda::Context {
 public:
  TorchContext(at::Device place, const cuda::DeviceProperties& properties) : guard_(place) {
    const c10::Stream current = c10::impl::getDeviceGuardImpl(c10::kCUDA)->getStream(place);
    stream = static_cast<CUstream_st*>(current.native_handle());
    device = properties;
  }

 private:
  // The allocator reuses a freed block only in stream order, so freeing at the end of the call,
  // before the kernels have run, is safe.
  void* allocate(size_t bytes) override {
    return blocks_.emplace_back(cuda_allocator().allocate(bytes)).get();
  }

  c10::DeviceGuard guard_;
  c10::SmallVector<c10::DataPtr, 8> blocks_;
};

}  // namespace

at::Tensor empty_on_device_of(const at::Tensor& like, c10::SymIntArrayRef sizes,
                              at::ScalarType dtype) {
  if (like.is_cpu()) {
    at::Tensor result = at::detail::empty_cpu(C10_AS_INTARRAYREF_SLOW(sizes), dtype);
    ask_for_huge_pages(result.mutable_data_ptr(), result.nbytes());
    return result;
  }
  if (!like.is_cuda()) return at::empty_symint(sizes, like.options().dtype(dtype));
  TORCH_CHECK_NOT_IMPLEMENTED(
      !at::detail::getCUDAHooks().hasROCM(),
      "thops has no kernels for AMD GPUs. With a ROCm torch, it takes only CPU tensors");
#ifdef THOPS_WITH_CUDA
  const c10::DeviceGuard guard(like.device());
  return at::detail::empty_generic(C10_AS_INTARRAYREF_SLOW(sizes), &cuda_allocator(),
                                   c10::DispatchKeySet(c10::DispatchKey::CUDA), dtype,
                                   std::nullopt);
#else
  TORCH_CHECK_NOT_IMPLEMENTED(false, "thops got a CUDA tensor, but its CUDA kernels were ",
                              cuda_of_build(),
                              ". Reinstall thops with that mended, or move the tensor to the CPU");
#endif
}

bool has_kernels_for(at::Device device) {
#ifdef THOPS_WITH_CUDA
  if (device.is_cuda()) {
    enum Answer : uint8_t { kUnknown, kYes, kNo };
    static std::atomic<Answer> answers[1 + std::numeric_limits<c10::DeviceIndex>::max()];
    std::atomic<Answer>& answer = answers[device.index()];
    if (answer == kUnknown) {
      const c10::DeviceGuard guard(device);
      answer = cuda::has_code_for_device() ? kYes : kNo;
    }
    return answer == kYes;
  }
#endif
  return device.is_cpu();
}

#ifdef THOPS_WITH_CUDA
void with_cuda_context(at::Device device, c10::function_ref<void(cuda::Context&)> body) {
  TorchContext context(device, cuda::properties_of(device.index()));
  body(context);
}

#define THOPS_RUN_ON_CUDA(name) \
  with_cuda_context(device, [&](cuda::Context& context) { cuda::name(context, problem); })
#else
#define THOPS_RUN_ON_CUDA(name) \
  TORCH_INTERNAL_ASSERT(false, "empty_on_device_of refuses CUDA tensors in this build")
#endif

#define THOPS_DEFINE(name, Problem)                            \
  void run_kernel(at::Device device, const Problem& problem) { \
    if (device.is_cpu()) return cpu_kernels().name(problem);   \
    THOPS_RUN_ON_CUDA(name);                                   \
  }
THOPS_ENTRY_POINTS(THOPS_DEFINE)

}  // namespace thops::ops
