#include <cub/device/device_merge_sort.cuh>

#include "cuda/primitives/sort/on_device.h"
#include "cuda/runtime/check.h"

namespace thops::cuda {
namespace {

struct InOrder {
  __device__ bool operator()(const SortRecord& a, const SortRecord& b) const {
    if (a.slice != b.slice) return a.slice < b.slice;
    return a.key != b.key ? a.key < b.key : a.index < b.index;
  }
};

}  // namespace

void sort_on_device(Context& context, SortRecord* records, int64_t count) {
  size_t bytes = 0;
  check(cub::DeviceMergeSort::SortKeys(nullptr, bytes, records, count, InOrder{}, context.stream));
  check(cub::DeviceMergeSort::SortKeys(context.scratch<char>(bytes), bytes, records, count,
                                       InOrder{}, context.stream));
}

}  // namespace thops::cuda
