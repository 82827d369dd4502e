#pragma once

#include "core/base/dtype.h"
#include "core/base/float_formats.h"

// For kernels that are compiled for a few working types, and convert elements as they read them.
namespace thops {

// A byte that stands for 0 or 1.
struct Truth {
  uint8_t byte;
};

template <class Value, class Element>
THOPS_INLINE Value value_of(Element element) {
  if constexpr (std::is_same_v<Element, Truth>) {
    return element.byte != 0;
  } else {
    return convert<Value>(element);
  }
}

// Calls `body` with an element of `dtype`. That must be a float of at most 32 bits for a float
// Value, and no float for an integer one.
template <class Value, class Body>
THOPS_INLINE void with_element_read_as(DType dtype, Body body) {
  if constexpr (!std::is_same_v<Value, float>) {
    if (dtype == DType::Bool) return body(Truth{});
    if (dtype == DType::UInt8) return body(uint8_t{});
    if (dtype == DType::Int8) return body(int8_t{});
    if (dtype == DType::UInt16) return body(uint16_t{});
    if (dtype == DType::Int16) return body(int16_t{});
    if (dtype == DType::UInt32) return body(uint32_t{});
    if (dtype == DType::Int32) return body(int32_t{});
  }
  if constexpr (std::is_same_v<Value, double>) {
    if (dtype == DType::UInt64) return body(uint64_t{});
    if (dtype == DType::Int64) return body(int64_t{});
    if (dtype == DType::Float32) return body(float{});
  }
  if constexpr (std::is_floating_point_v<Value>) {
    if (dtype == DType::Float16) return body(Float16{});
    if (dtype == DType::BFloat16) return body(BFloat16{});
  }
  body(Value{});
}

}  // namespace thops
