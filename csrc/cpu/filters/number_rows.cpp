#include "cpu/filters/number_rows.h"

#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Element>
constexpr bool kFitsInt = std::is_integral_v<Element> &&
                          (sizeof(Element) < 4 || std::is_same_v<Element, int32_t>);

// A vector's worth.
template <class Work, class Element>
THOPS_INLINE Vector<Work> load_as_work(const Element* source) {
  if constexpr (!std::is_integral_v<Element>) {
    return load_widened<Work>(source);
  } else if constexpr (sizeof(Work) == 4) {
    return __builtin_convertvector(load_widened<int32_t>(source), Vector<float>);
  } else {
    using Ints = Vector<std::conditional_t<kFitsInt<Element>, int32_t, Element>,
                        kLanes<Work> * greater<int>(sizeof(Element), 4)>;
    Ints ints{};
    unroll<kLanes<Work>>([&](auto lane) THOPS_INLINE_LAMBDA { ints[lane()] = source[lane]; });
    return __builtin_convertvector(ints, Vector<double>);
  }
}

template <class Work, class Element>
THOPS_INLINE void widen_run(const Element* source, int64_t count, Work* target) {
  if (count < kLanes<Work>) {
    for (int64_t i = 0; i < count; ++i) target[i] = convert<Work>(source[i]);
    return;
  }
  for_each_vector<Work>(count, [=](int64_t i) THOPS_INLINE_LAMBDA {
    store(target + i, load_as_work<Work>(source + i));
  });
}

template <class Element, class Work>
THOPS_INLINE void store_as_elements(Element* target, Vector<Work> values) {
  if constexpr (std::is_same_v<Element, Work>) {
    store(target, values);
  } else if constexpr (std::is_integral_v<Element> && sizeof(Work) == 4) {
    store_saturated(target, values);
  } else if constexpr (kIsHalfWidthFloat<Element> && sizeof(Work) == 4) {
    store_rounded(target, values);
  } else if constexpr (kFitsInt<Element>) {
    const auto ints = __builtin_convertvector(saturated<Element, Work>(values),
                                              Vector<int32_t, 4 * kLanes<Work>>);
    store(target, __builtin_convertvector(ints, Vector<Element, sizeof(Element) * kLanes<Work>>));
  } else {
    for (int lane = 0; lane < kLanes<Work>; ++lane)
      target[lane] = to_element<Element>(values[lane]);
  }
}

template <class Element, class Work>
THOPS_INLINE void narrow_run(const Work* row, int count, Element* target) {
  if (count < kLanes<Work>) {
    for (int i = 0; i < count; ++i) target[i] = to_element<Element>(row[i]);
    return;
  }
  for_each_vector<Work>(count, [=](int64_t i) THOPS_INLINE_LAMBDA {
    store_as_elements<Element, Work>(target + i, load(row + i));
  });
}

}  // namespace

template <class Work>
void load_numbers(Work* rows, int64_t pitch, const NumberImages& images, int64_t image,
                  const Band& band, RowRun run, Work constant) {
  with_number_type<Work>(images.dtype, [&](auto type) {
    using Element = decltype(type);
    load_converted(rows, pitch, images.stencil, static_cast<const Element*>(images.input), image,
                   band, run, constant,
                   [](const Element* source, int64_t count, Work* target)
                       THOPS_INLINE_LAMBDA { widen_run(source, count, target); });
  });
}

template <class Work>
void store_numbers(const NumberImages& images, int64_t offset, int64_t stride, const Work* rows,
                   int64_t pitch, int count, int width) {
  with_number_type<Work>(images.output_dtype, [&](auto type) {
    auto* target = static_cast<decltype(type)*>(images.output) + offset;
    for (int row = 0; row < count; ++row)
      narrow_run(rows + row * pitch, width, target + row * stride);
  });
}

#define THOPS_INSTANTIATE(Work)                                                                 \
  template void load_numbers(std::add_pointer_t<Work>, int64_t, const NumberImages&, int64_t,   \
                             const Band&, RowRun, Work);                                        \
  template void store_numbers(const NumberImages&, int64_t, int64_t, const Work*, int64_t, int, \
                              int);
THOPS_INSTANTIATE(float)
THOPS_INSTANTIATE(double)

}  // namespace thops::cpu::THOPS_ISA
