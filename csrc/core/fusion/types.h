#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/base/dtype.h"

namespace thops::fuse {

inline constexpr int kMaxOperands = 128;  // inputs, and outputs
using OperandSet = std::bitset<kMaxOperands>;

constexpr std::string_view name_of(DType type) {
  constexpr std::string_view kNames[] = {"bool",     "uint8",   "int8",   "uint16", "int16",
                                         "uint32",   "int32",   "uint64", "int64",  "float16",
                                         "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(type)];
}

// Kernels compute in five types. Narrower values are held in one that fits them, bool as 0 or 1.
constexpr DType working_type(DType type) {
  if (width_of(type) == 8) return type;
  if (type == DType::UInt32) return DType::Int64;
  return is_floating(type) ? DType::Float32 : DType::Int32;
}

// As in torch, and for its wider unsigned types as in NumPy. No type holds both uint64 and a signed
// integer.
constexpr std::optional<DType> promote(DType a, DType b) {
  const DType low = a < b ? a : b;
  const DType high = a < b ? b : a;
  if (is_floating(high))
    return low == DType::Float16 && high == DType::BFloat16 ? DType::Float32 : high;
  if (low == DType::Bool || is_unsigned(low) == is_unsigned(high)) return high;
  const int unsigned_width = width_of(is_unsigned(low) ? low : high);
  if (unsigned_width < width_of(high)) return high;
  if (unsigned_width == 8) return std::nullopt;
  return unsigned_width == 1 ? DType::Int16 : (unsigned_width == 2 ? DType::Int32 : DType::Int64);
}

// In torch, a weaker operand raises the result's type only from bool to integer, or to float.
enum class Strength : uint8_t { Number, ZeroDim, Dimensioned };

struct Operand {
  DType type;  // of a number: Bool, Int64 or Float64
  Strength strength;
  bool spans = false;  // whether it has the length of the slices that a call reduces, and not 1
};

}  // namespace thops::fuse
