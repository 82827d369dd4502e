#pragma once

#include "core/strides/slice_input.h"
#include "cpu/primitives/register_transpose.h"
#include "cpu/primitives/slices/slice_cursor.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// As many slices as a vector has lanes, one in each. Lanes past `count` hold filler.
template <class T>
struct LaneGroup {
  int count;
  bool adjacent;  // whether one vector load reads the same position of all slices
  SliceOffsets at[kLanes<T>];

  LaneGroup(SliceCursor& cursor, int64_t slices_left)
      : count(static_cast<int>(lesser<int64_t>(slices_left, kLanes<T>))), adjacent(true) {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      at[lane] = lane < count ? cursor.next() : at[lane - 1];
      adjacent &= at[lane].input == at[0].input + lane;
    }
  }

  // Calls visit(position, elements) for every position; for a few it may do so twice.
  template <class Visit>
  THOPS_INLINE void for_each_position(const SlicePlan& plan, const T* data, Visit visit) const {
    const int64_t length = plan.length;
    const int64_t stride = plan.stride;
    if (adjacent) {
      const T* source = data + at[0].input;
      for (int64_t i = 0; i < length; ++i, source += stride) {
        // Hardware prefetchers do not follow strides that cross pages.
        __builtin_prefetch(reinterpret_cast<const char*>(source) + 2 * 64, 0, 2);
        visit(i, load(source));
      }
    } else if (stride == 1 && length >= kCellLanes<T>) {
      for (int64_t next = 0; next < length; next += kCellLanes<T>) {
        const int64_t start = lesser(next, length - kCellLanes<T>);
        Vector<T> columns[kCellLanes<T>];
        load_transposed<T>(
            [&](int lane) THOPS_INLINE_LAMBDA { return data + at[lane].input + start; }, columns);
        unroll<kCellLanes<T>>([&](auto i) THOPS_INLINE_LAMBDA { visit(start + i, columns[i]); });
      }
    } else {
      // Gathering a batch first lets the narrow stores retire before the vector loads need them.
      constexpr int kBatch = 32;
      alignas(64) T batch[kBatch][kLanes<T>];
      for (int64_t start = 0; start < length; start += kBatch) {
        const int64_t size = lesser<int64_t>(kBatch, length - start);
        for (int64_t i = 0; i < size; ++i) {
          const T* source = data + (start + i) * stride;
          store(batch[i], Vector<T>{});
          for (int lane = 0; lane < count; ++lane) batch[i][lane] = source[at[lane].input];
        }
        for (int64_t i = 0; i < size; ++i) visit(start + i, load(batch[i]));
      }
    }
  }
};

// Splits the slices between threads. Each calls body(for_each_group) once, so that it can set up
// its buffers, and for_each_group(visit) then calls visit(group) on that thread's LaneGroups.
template <class T, class Body>
void parallel_lane_groups(const SlicePlan& plan, int64_t results_per_slice, const Body& body) {
  // Results are written one by one, and so are most of the work for short slices.
  constexpr int64_t kElementsPerResult = 8;
  const int64_t groups = ceil_div(plan.slices, kLanes<T>);
  const int64_t slice_cost = plan.length + kElementsPerResult * results_per_slice;
  const int64_t grain = grain_for(slice_cost * kLanes<T>, /*elements_per_thread=*/8192);
  parallel_for(groups, grain, [&](int64_t begin, int64_t end) {
    body([&](auto visit) {
      SliceCursor cursor(plan, begin * kLanes<T>);
      for (int64_t group = begin; group < end; ++group) {
        visit(LaneGroup<T>(cursor, plan.slices - group * kLanes<T>));
      }
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
