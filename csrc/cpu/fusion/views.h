#pragma once

#include <span>

#include "core/base/dtype.h"

// Operands are seen through a space: some sizes, from the innermost. Elements are counted through
// that space, and copied between an operand and a buffer in that order.
namespace thops::cpu::THOPS_ISA {

using Space = std::span<const int64_t>;

inline constexpr int kMaxSpaceRank = 66;

struct View {
  std::byte* data;
  const int64_t* strides;  // in elements, for each dim of the space
  int64_t origin = 0;      // the offset of element 0, which need not exist
};

bool is_dense(Space space, const int64_t* strides);

// The coordinates of an element.
struct Place {
  Place(Space space, int64_t element);

  int64_t offset_in(const View& view) const {
    int64_t offset = view.origin;
    for (size_t dim = 0; dim < space.size(); ++dim) offset += at[dim] * view.strides[dim];
    return offset;
  }

  Space space;
  int64_t at[kMaxSpaceRank];
};

// Fills one group with an element.
void fill_group(std::byte* group, const std::byte* element, int width);

// These move `count` elements from `first` on. The last takes float32 or float64.
void gather(const View& view, int width, const Place& first, int64_t count, std::byte* buffer);
void scatter(const View& view, int width, const Place& first, int64_t count, std::byte* buffer);
void add_into(const View& view, int width, const Place& first, int64_t count, std::byte* buffer);

}  // namespace thops::cpu::THOPS_ISA
