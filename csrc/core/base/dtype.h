#pragma once

#include <cstdint>

namespace thops {

// The real dtypes, as kernels know them. Any byte of a Bool but 0 is true. Promotion relies on the
// order: by width, with an unsigned type before the signed one.
enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  UInt16,
  Int16,
  UInt32,
  Int32,
  UInt64,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64
};

inline constexpr int kDTypeCount = 13;

constexpr bool is_floating(DType dtype) {
  return dtype >= DType::Float16;
}

constexpr bool is_unsigned(DType dtype) {
  return dtype <= DType::UInt8 || dtype == DType::UInt16 || dtype == DType::UInt32 ||
         dtype == DType::UInt64;
}

constexpr int width_of(DType dtype) {
  constexpr int kWidths[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kWidths[static_cast<int>(dtype)];
}

// Calls `body` with a value of the signed integer type as wide as `dtype`. Kernels that only move
// or compare elements are instantiated four times this way, not once per dtype.
template <class Body>
decltype(auto) with_key_type(DType dtype, Body&& body) {
  switch (width_of(dtype)) {
    case 1:
      return body(int8_t{});
    case 2:
      return body(int16_t{});
    case 4:
      return body(int32_t{});
    default:
      return body(int64_t{});
  }
}

}  // namespace thops

// For the explicit instantiations of a template that with_key_type reaches.
#define THOPS_FOR_EACH_KEY_TYPE(macro) macro(int8_t) macro(int16_t) macro(int32_t) macro(int64_t)
