#include "cpu/scans/cells.h"

#include "cpu/primitives/narrow.h"
#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Calls visit(i, i * stride). The compiler makes vectors of the two usual strides.
template <class Visit>
THOPS_INLINE void along(Stretch stretch, int first, Visit visit) {
  const auto with_stride = [&](auto stride) THOPS_INLINE_LAMBDA {
#pragma omp simd
    for (int64_t i = first; i < stretch.count; ++i) visit(i, i * stride);
  };
  if (stretch.stride == 1) return with_stride(std::integral_constant<int, 1>());
  if (stretch.stride == -1) return with_stride(std::integral_constant<int, -1>());
  for (int64_t i = first; i < stretch.count; ++i) visit(i, i * stretch.stride);
}

}  // namespace

template <class Cell>
const Cell* load_cells(const SliceInput& input, Stretch from, Cell* room) {
  if (from.stride == 1 && width_of(input.dtype) == sizeof(Cell))
    return static_cast<const Cell*>(input.data) + from.offset;
  with_element_type<Cell, false>(input.dtype, [&]<class Element>(Element) {
    const Element* source = static_cast<const Element*>(input.data) + from.offset;
    int done = 0;
    if constexpr (kIsHalfWidthFloat<Element>) {
      for (; from.stride == 1 && done + kLanes<Cell> <= from.count; done += kLanes<Cell>)
        store(room + done, load_widened<Cell>(source + done));
    }
    along(from, done,
          [=](int64_t i, int64_t at) THOPS_INLINE_LAMBDA { room[i] = value_of<Cell>(source[at]); });
  });
  return room;
}

template <class Cell>
void store_cells(void* output, DType dtype, Stretch to, const Cell* cells) {
  if (place_for_cells<Cell>(output, dtype, to, nullptr) == cells) return;
  with_element_type<Cell, true>(dtype, [&]<class Element>(Element) {
    Element* target = static_cast<Element*>(output) + to.offset;
    if constexpr (kIsHalfWidthFloat<Element> && std::is_same_v<Cell, float>) {
      if (to.stride == 1) return store_rounded(target, cells, to.count);
    }
    along(to, 0, [=](int64_t i, int64_t at) THOPS_INLINE_LAMBDA {
      target[at] = convert<Element>(cells[i]);
    });
  });
}

#define THOPS_INSTANTIATE(Cell)                                                          \
  template const Cell* load_cells(const SliceInput&, Stretch, std::add_pointer_t<Cell>); \
  template void store_cells(void*, DType, Stretch, const Cell*);
THOPS_INSTANTIATE(float)
THOPS_INSTANTIATE(double)
THOPS_INSTANTIATE(int32_t)
THOPS_INSTANTIATE(int64_t)

}  // namespace thops::cpu::THOPS_ISA
