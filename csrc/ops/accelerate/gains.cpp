#include "ops/accelerate/gains.h"

#include <algorithm>
#include <bit>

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
  const int64_t share = sorted && length < 2048 ? length : length / 4;
  if (self.element_size() == 1) return std::min(share, faster.of_bytes);
  int64_t k = self.element_size() == 4 ? faster.of_4_bytes : faster.of_other_widths;
  if (length > kMaxTeamSliceLength) k = std::max(k, faster.of_long_slices);
  if (length <= 2048 && self.numel() <= 1 << 18) k = std::min(k, faster.of_small_inputs);
  return std::min(share, k);
}

}  // namespace

int64_t largest_faster_k(const Tensor& self, int64_t length, bool sorted) {
  return (self.is_cpu() ? largest_faster_k_on_cpu : largest_faster_k_on_cuda)(self, length, sorted);
}

bool is_faster_quantile(const Tensor& self, int64_t length, int64_t count) {
  if (self.is_cpu()) return true;
  const cuda::DeviceProperties gpu = gpu_of(self);
  const int64_t most = gpu_limits(gpu.architecture).max_quantiles_of_long_slices;
  // A block holds such a slice in shared memory, beside its histograms.
  const auto room = static_cast<uint64_t>(gpu.shared_bytes_per_block * 3 / 4 / self.element_size());
  const int64_t held = std::min(static_cast<int64_t>(std::bit_floor(room)), kMaxTeamSliceLength);
  if (length <= held) return length <= kMaxTeamSliceLength / 2 || count <= most;
  // Longer slices have scratch for one search at a time per 16,384 elements.
  return count <= std::clamp<int64_t>(length / 16384, 2, most);
}

}  // namespace thops::ops
