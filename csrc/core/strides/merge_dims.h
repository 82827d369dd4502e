#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "core/strides/slice_plan.h"

namespace thops {

inline std::array<int64_t, 2> strides_of(const BatchDim& dim) {
  return {dim.input_stride, dim.output_stride};
}

// Collects dims from the innermost outwards, as few as possible. A dim of one element is dropped,
// and one that goes on where the last one ends, in every operand, lengthens that one. `Dim` has a
// `size`, and strides_of(dim) gives a stride for each operand.
template <class Dim>
class DimMerger {
 public:
  explicit DimMerger(std::span<Dim> room) : room_(room) {}

  // Returns false if the dim needs a place of its own, and there is none.
  bool add_outer(const Dim& dim) {
    if (dim.size == 1) return true;
    if (count_ > 0 && continues(room_[count_ - 1], dim)) {
      room_[count_ - 1].size *= dim.size;
    } else if (count_ < room_.size()) {
      room_[count_++] = dim;
    } else {
      return false;
    }
    return true;
  }

  std::span<Dim> dims() const { return room_.first(count_); }

 private:
  static bool continues(const Dim& inner, const Dim& outer) {
    return std::ranges::equal(strides_of(inner), strides_of(outer),
                              [&](int64_t near, int64_t far) { return near * inner.size == far; });
  }

  std::span<Dim> room_;
  size_t count_ = 0;
};

}  // namespace thops
