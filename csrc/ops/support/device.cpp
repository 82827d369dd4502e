#include "ops/support/device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <limits>
#include <memory>

#ifdef THOPS_WITH_CUDA
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/SmallVector.h>
#endif

namespace thops::ops {
namespace {

// Faulting in a large result 4 KiB at a time takes longer than most kernels do. This is only
// advice, which the system's setting for transparent huge pages overrules; NumPy gives the same.
void ask_for_huge_pages(const at::Tensor& tensor) {
  constexpr size_t kHugePage = 2 << 20;
  size_t bytes = tensor.nbytes();
  if (bytes < 2 * kHugePage) return;
  void* start = tensor.mutable_data_ptr();
  std::align(kHugePage, kHugePage, start, bytes);
  madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

}  // namespace

at::Tensor empty_on_device_of(const at::Tensor& like, c10::SymIntArrayRef sizes,
                              at::ScalarType dtype) {
  if (like.is_cpu()) {
    at::Tensor result = at::detail::empty_cpu(C10_AS_INTARRAYREF_SLOW(sizes), dtype);
    ask_for_huge_pages(result);
    return result;
  }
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

bool has_kernels_for(at::Device device) {
#ifdef THOPS_WITH_CUDA
  if (device.is_cuda()) {
    enum Answer : uint8_t { kUnknown, kYes, kNo };
    static std::atomic<Answer> answers[1 + std::numeric_limits<c10::DeviceIndex>::max()];
    std::atomic<Answer>& answer = answers[device.index()];
    if (answer == kUnknown) {
      const c10::cuda::CUDAGuard guard(device);
      answer = cuda::has_code_for_device() ? kYes : kNo;
    }
    return answer == kYes;
  }
#endif
  return device.is_cpu();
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

  // Through pinned memory, which torch keeps until the copy has run.
  void copy_from_host(void* target, const void* source, size_t bytes) override {
    const auto size = static_cast<int64_t>(bytes);
    const at::Tensor pinned = at::empty({size}, at::dtype(at::kByte).pinned_memory(true));
    std::memcpy(pinned.mutable_data_ptr(), source, bytes);
    at::from_blob(target, {size}, at::dtype(at::kByte).device(guard_.current_device()))
        .copy_(pinned, /*non_blocking=*/true);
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
