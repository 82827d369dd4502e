#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/dtype.h"
#include "core/filter/stencil.h"
#include "core/float_formats.h"
#include "core/unroll.h"

// Filters that compute do so in a working type, float or double, whatever the elements are.
namespace thops {

// Calls `body` with a value of the element type. int32 and float64 are only ever worked in double.
template <class Work, class Body>
THOPS_INLINE void with_number_type(DType dtype, Body body) {
  if (dtype == DType::Float32) return body(float{});
  if constexpr (sizeof(Work) == 8) {
    if (dtype == DType::Float64) return body(double{});
    if (dtype == DType::Int32) return body(int32_t{});
  }
  if (dtype == DType::UInt8) return body(uint8_t{});
  if (dtype == DType::Float16) return body(Float16{});
  if (dtype == DType::BFloat16) return body(BFloat16{});
  if (dtype == DType::Int16) return body(int16_t{});
  body(int8_t{});
}

// Rounded to nearest even within the range of `Integer`; NaN gives 0. `V` is `Work` or a vector of
// it.
template <class Integer, class Work, class V>
THOPS_INLINE V saturated(V value) {
  constexpr Work kLowest = std::numeric_limits<Integer>::min();
  constexpr Work kHighest = std::numeric_limits<Integer>::max();
  constexpr Work kRounder = sizeof(Work) == 4 ? 0x1.8p23 : 0x1.8p52;  // its last place is worth 1
  // NOLINTNEXTLINE(misc-redundant-expression): false for NaN
  if constexpr (kLowest < 0) value = value == value ? value : V{};
  value = value > kLowest ? value : V{} + kLowest;
  value = value < kHighest ? value : V{} + kHighest;
  return value + kRounder - kRounder;
}

template <class Element, class Work>
THOPS_INLINE Element to_element(Work value) {
  if constexpr (std::is_integral_v<Element>) {
    return static_cast<Element>(saturated<Element, Work>(value));
  } else {
    return convert<Element>(value);
  }
}

// The two sides of a filter that computes.
struct NumberImages {
  Stencil stencil;
  const void* input;
  void* output;
  DType dtype;
  DType output_dtype;
  bool works_in_double;
  double value;  // of a constant border

  // For the rare layouts and windows that no tile serves. `offset` may be kNoSource.
  template <class Work>
  THOPS_INLINE Work read(int64_t image, int64_t offset, Work constant) const {
    if (offset == kNoSource) return constant;
    with_number_type<Work>(dtype, [&](auto element) THOPS_INLINE_LAMBDA {
      constant = convert<Work>(static_cast<const decltype(element)*>(input)[image + offset]);
    });
    return constant;
  }

  template <class Work>
  THOPS_INLINE void write(int64_t offset, Work result) const {
    with_number_type<Work>(output_dtype, [&](auto element) THOPS_INLINE_LAMBDA {
      static_cast<decltype(element)*>(output)[offset] = to_element<decltype(element)>(result);
    });
  }
};

template <class Work>
inline constexpr DType kWorkDType = sizeof(Work) == 4 ? DType::Float32 : DType::Float64;

template <class Body>
void with_work_type(bool works_in_double, Body body) {
  if (works_in_double) return body(double{});
  body(float{});
}

}  // namespace thops
