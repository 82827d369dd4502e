#include "ops/accelerate/gains.h"

#include <ATen/Context.h>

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

// ATen gives each column a thread, which is the best way once there are enough of them.
bool has_many_columns(const Tensor& self, int64_t length, int64_t dim) {
  return dim != -1 && dim != self.dim() - 1 && self.numel() / length >= 1 << 15;
}

// We sort the index and visit every group, which takes several rows in each to pay for.
bool groups_gain_on_cpu(int64_t width, int64_t rows, int64_t groups, Rival rival) {
  const bool has_few_groups = rows >= (width < 4 ? 64 : 8) * groups;
  switch (rival) {
    case Rival::IndexAdd:
    case Rival::ScatterRows:
      // ATen adds long rows as fast as it can read them.
      return has_few_groups && (width <= 256 || width * rows >= 1 << 24);
    case Rival::IndexPut:
      return width * rows >= 1 << 15 && (has_few_groups || (width >= 16 && rows >= groups));
    case Rival::SegmentReduce:
      return width * rows >= 1 << 15 && width >= 16;
    case Rival::Embedding:
      return rows >= groups;
    default:
      return false;
  }
}

// The atomics are taken at their best, with an even index.
bool groups_gain_on_cuda(int64_t width, int64_t rows, int64_t groups, Rival rival) {
  const bool beats_sorting = groups <= rows || groups * width <= 1 << 23;
  switch (rival) {
    case Rival::IndexPut:
      return beats_sorting;
    case Rival::SegmentReduce:
      // ATen gives each result a thread.
      return width * rows >= 1 << 22 && rows >= 2048 * groups && width > 1;
    case Rival::Embedding:
      return rows > 3072;
    default:
      break;
  }
  if (at::globalContext().deterministicAlgorithms() && rival != Rival::ScatterExtrema)
    return beats_sorting || rival == Rival::ScatterElements;
  return rival != Rival::ScatterElements && width >= 16 && rows >= 8 * groups &&
         width * rows >= (rival == Rival::IndexAdd ? 1 << 24 : 1 << 25);
}

}  // namespace

bool exact_total_gains(const Tensor& self, int64_t length, int64_t dim) {
  return self.is_cpu() || !has_many_columns(self, length, dim);
}

bool running_extremum_gains(const Tensor& self, int64_t length, int64_t dim) {
  if (self.is_cuda()) return !has_many_columns(self, length, dim);
  // ATen's branches are well predicted, so we gain only from vectors and from whole cache lines.
  return self.stride(dim) == 1 ? length >= 1 << 13 : self.stride(dim) >= 128;
}

bool unique_gains(const Tensor& self, std::optional<int64_t> dim) {
  // ATen compares slices only up to their first difference, where a GPU of ours ranks every
  // element.
  if (self.is_cuda())
    return !dim || (self.size(*dim) >= 256 && self.numel() <= 16 * self.size(*dim));
  if (dim) return self.size(*dim) >= 64;
  // ATen is as fast on small inputs of mostly distinct integers.
  return self.numel() >= (self.is_floating_point() ? 1 << 12 : 1 << 16);
}

bool bincount_gains(const Tensor& self) {
  return self.is_cuda() || self.numel() >= 1 << 22;
}

bool histogram_gains(const Tensor& self) {
  return self.numel() >= 1 << 11;
}

bool layer_gains(Layer layer, const at::Tensor& self, int64_t length, bool is_along_rows) {
  const int64_t elements = self.numel();
  if (self.is_cuda()) {
    // Below this a call is all launch, unless ATen leaves a long slice to one block.
    return layer != Layer::VectorNorm && (elements >= 1 << 22 || length >= 1 << 16);
  }
  if (elements < 1 << 17 || self.scalar_type() == at::kDouble) return false;
  if (layer == Layer::VectorNorm) return !is_along_rows;
  const bool has_long_rows = is_along_rows && length >= 128;
  if (layer == Layer::Softmax) return has_long_rows || !is_along_rows;
  return has_long_rows &&
         (layer == Layer::LogSoftmax || layer == Layer::RmsNorm || layer == Layer::CrossEntropy);
}

bool groups_gain(const Tensor& source, int64_t rows, int64_t groups, Rival rival) {
  return (source.is_cpu() ? groups_gain_on_cpu : groups_gain_on_cuda)(source.numel() / rows, rows,
                                                                      groups, rival);
}

int64_t largest_faster_k(const Tensor& self, int64_t length, bool sorted) {
  return (self.is_cpu() ? largest_faster_k_on_cpu : largest_faster_k_on_cuda)(self, length, sorted);
}

}  // namespace thops::ops
