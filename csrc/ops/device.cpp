#include "ops/device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>

#ifdef THOPS_WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/SmallVector.h>
#endif

namespace thops::ops {

at::Tensor empty_on_device_of(const at::Tensor& like, c10::SymIntArrayRef sizes,
                              at::ScalarType dtype) {
  if (like.is_cpu()) return at::detail::empty_cpu(C10_AS_INTARRAYREF_SLOW(sizes), dtype);
  if (!like.is_cuda()) return at::empty_symint(sizes, like.options().dtype(dtype));
#ifdef THOPS_WITH_CUDA
  const c10::cuda::CUDAGuard guard(like.device());
  return at::detail::empty_generic(
      C10_AS_INTARRAYREF_SLOW(sizes), c10::cuda::CUDACachingAllocator::get(),
      c10::DispatchKeySet(c10::DispatchKey::CUDA), dtype, std::nullopt);
#else
  TORCH_CHECK_NOT_IMPLEMENTED(false,
                              "thops got a CUDA tensor, but was built without CUDA. Reinstall it "
                              "with nvcc on the PATH, or move the tensor to the CPU");
#endif
}

#ifdef THOPS_WITH_CUDA
namespace {

class TorchContext final : public cuda::Context {
 public:
  explicit TorchContext(at::Device device) : guard_(device) {
    stream = c10::cuda::getCurrentCUDAStream(device.index()).stream();
    limits = cuda::query_limits(device.index());
  }

 private:
  // The allocator reuses a freed block only in stream order, so freeing at the end of the call,
  // before the kernels have run, is safe.
  void* allocate(size_t bytes) override {
    return blocks_.emplace_back(c10::cuda::CUDACachingAllocator::get()->allocate(bytes)).get();
  }

  c10::cuda::CUDAGuard guard_;
  c10::SmallVector<c10::DataPtr, 8> blocks_;
};

}  // namespace

void with_cuda_context(at::Device device, c10::function_ref<void(cuda::Context&)> body) {
  TorchContext context(device);
  body(context);
}
#endif

}  // namespace thops::ops
