#include "ops/accelerate/gains.h"

#include <algorithm>

#include "core/tuning/gpu_limits.h"
#include "cuda/runtime/device.h"

namespace thops::ops {
namespace {

using at::Tensor;

cuda::DeviceProperties gpu_of([[maybe_unused]] const Tensor& self) {
#ifdef THOPS_WITH_CUDA
  return cuda::properties_of(self.device().index());
#else
  return {};
#endif
}

// Our topk sorts what it selects, which ATen need not.
int64_t largest_faster_k_on_cpu(const Tensor& self, int64_t length, bool sorted) {
  if (sorted) return length;
  const int64_t k = length / (self.element_size() == 8 ? 16 : 4);
  return self.numel() <= 1024 ? std::max<int64_t>({k, length / 8, 1}) : k;
}

int64_t largest_faster_k_on_cuda(const Tensor& self, int64_t length, bool sorted) {
  const GpuLimits& limits = gpu_limits(gpu_of(self).architecture);
  const FasterTopK& faster = sorted ? limits.sorted_topk : limits.unsorted_topk;
  // So few need no sort to speak of.
  constexpr int64_t kAlwaysFaster = 8;
  return std::clamp(length / faster.part, kAlwaysFaster, faster.most);
}

}  // namespace

int64_t largest_faster_k(const Tensor& self, int64_t length, bool sorted) {
  return (self.is_cpu() ? largest_faster_k_on_cpu : largest_faster_k_on_cuda)(self, length, sorted);
}

}  // namespace thops::ops
