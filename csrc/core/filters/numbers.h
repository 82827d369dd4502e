#pragma once

#include "core/base/dtype.h"
#include "core/base/float_formats.h"
#include "core/base/unroll.h"
#include "core/filters/hazards.h"
#include "core/filters/rounding.h"
#include "core/filters/stencil.h"

// Filters that compute do so in a working type, float or double, whatever the elements are.
namespace thops {

// Calls `body` with a value of the element type. float64 and integers of 32 bits or more are only
// ever worked in double.
template <class Work, class Body>
THOPS_INLINE void with_number_type(DType dtype, Body body) {
  if (dtype == DType::Float32) return body(float{});
  if constexpr (sizeof(Work) == 8) {
    if (dtype == DType::Float64) return body(double{});
    if (dtype == DType::Int32) return body(int32_t{});
    if (dtype == DType::UInt32) return body(uint32_t{});
    if (dtype == DType::Int64) return body(int64_t{});
    if (dtype == DType::UInt64) return body(uint64_t{});
  }
  if (dtype == DType::UInt8) return body(uint8_t{});
  if (dtype == DType::Float16) return body(Float16{});
  if (dtype == DType::BFloat16) return body(BFloat16{});
  if (dtype == DType::Int16) return body(int16_t{});
  if (dtype == DType::UInt16) return body(uint16_t{});
  body(int8_t{});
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
  THOPS_INLINE Work read_result(int64_t offset) const {
    Work result = 0;
    with_number_type<Work>(output_dtype, [&](auto element) THOPS_INLINE_LAMBDA {
      result = convert<Work>(static_cast<const decltype(element)*>(output)[offset]);
    });
    return result;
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
