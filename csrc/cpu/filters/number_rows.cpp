#include "cpu/filters/number_rows.h"

#include "cpu/primitives/narrow.h"
#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Work, class Element>
void widen_run(const Element* __restrict source, int64_t count, Work* __restrict target) {
  int64_t i = 0;
  // Compilers vectorise these badly.
  if constexpr (std::is_same_v<Element, Float16> || std::is_same_v<Element, Work>) {
    for (; i + kLanes<Work> <= count; i += kLanes<Work>) {
      store(target + i, load_widened<Work>(source + i));
      asm("");  // or a plain copy becomes a call to memmove, which is slow to start
    }
  } else if constexpr (std::is_same_v<Element, uint8_t> && std::is_same_v<Work, float>) {
    for (; i + kLanes<Work> <= count; i += kLanes<Work>)
      store(target + i, __builtin_convertvector(load_widened<int32_t>(source + i), Vector<float>));
  }
  for (; i < count; ++i) target[i] = convert<Work>(source[i]);
}

template <class Element, class Work>
void narrow_run(Work* __restrict row, int count, Element* __restrict target) {
  int i = 0;
  constexpr bool kFitsInt =
      std::is_integral_v<Element> && (sizeof(Element) < 4 || std::is_same_v<Element, int32_t>);
  if constexpr (kFitsInt) {
    // Compilers do not vectorise comparisons that may raise a floating-point exception.
    for (int x = 0; x < count; x += kLanes<Work>)
      store(row + x, saturated<Element, Work>(load(row + x)));
    for (; i < count; ++i) target[i] = static_cast<Element>(static_cast<int32_t>(row[i]));
  }
  if constexpr (kIsHalfWidthFloat<Element> && std::is_same_v<Work, float>) {
    for (; i + kLanes<float> <= count; i += kLanes<float>) store_rounded(target + i, load(row + i));
  }
  if constexpr (!kFitsInt) {
    for (; i < count; ++i) target[i] = to_element<Element>(row[i]);
  }
}

}  // namespace

template <class Work>
void load_numbers(Work* row, const NumberImages& images, int64_t image, const Band& band, int64_t z,
                  int64_t y, Work constant) {
  with_number_type<Work>(images.dtype, [&](auto type) {
    using Element = decltype(type);
    load_row(row, images.stencil, static_cast<const Element*>(images.input) + image, band, z, y,
             constant, widen_run<Work, Element>);
  });
}

template <class Work>
void store_numbers(const NumberImages& images, int64_t offset, Work* row, int count) {
  with_number_type<Work>(images.output_dtype, [&](auto type) {
    narrow_run(row, count, static_cast<decltype(type)*>(images.output) + offset);
  });
}

template void load_numbers(float*, const NumberImages&, int64_t, const Band&, int64_t, int64_t,
                           float);
template void load_numbers(double*, const NumberImages&, int64_t, const Band&, int64_t, int64_t,
                           double);
template void store_numbers(const NumberImages&, int64_t, float*, int);
template void store_numbers(const NumberImages&, int64_t, double*, int);

}  // namespace thops::cpu::THOPS_ISA
