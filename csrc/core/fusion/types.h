#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>

namespace thops::fuse {

inline constexpr int kMaxOperands = 128;  // inputs, and outputs
using OperandSet = std::bitset<kMaxOperands>;

// By width, with an unsigned type before the signed one.
enum class Type : uint8_t {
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

inline constexpr int kTypeCount = 13;

constexpr std::string_view name_of(Type type) {
  constexpr std::string_view kNames[] = {"bool",     "uint8",   "int8",   "uint16", "int16",
                                         "uint32",   "int32",   "uint64", "int64",  "float16",
                                         "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(type)];
}

constexpr int width_of(Type type) {
  constexpr int kWidths[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kWidths[static_cast<int>(type)];
}

constexpr bool is_floating(Type type) {
  return type >= Type::Float16;
}

constexpr bool is_unsigned(Type type) {
  return type == Type::UInt8 || type == Type::UInt16 || type == Type::UInt32 ||
         type == Type::UInt64;
}

// Kernels compute in five types. Narrower values are held in one that fits them, bool as 0 or 1.
constexpr Type working_type(Type type) {
  if (width_of(type) == 8) return type;
  if (type == Type::UInt32) return Type::Int64;
  return is_floating(type) ? Type::Float32 : Type::Int32;
}

// As in torch, and for its wider unsigned types as in NumPy. No type holds both uint64 and a signed
// integer.
constexpr std::optional<Type> promote(Type a, Type b) {
  const Type low = a < b ? a : b;
  const Type high = a < b ? b : a;
  if (is_floating(high))
    return low == Type::Float16 && high == Type::BFloat16 ? Type::Float32 : high;
  if (low == Type::Bool || is_unsigned(low) == is_unsigned(high)) return high;
  const int unsigned_width = width_of(is_unsigned(low) ? low : high);
  if (unsigned_width < width_of(high)) return high;
  if (unsigned_width == 8) return std::nullopt;
  return unsigned_width == 1 ? Type::Int16 : (unsigned_width == 2 ? Type::Int32 : Type::Int64);
}

// In torch, a weaker operand raises the result's type only from bool to integer, or to float.
enum class Strength : uint8_t { Number, ZeroDim, Dimensioned };

struct Operand {
  Type type;  // of a number: Bool, Int64 or Float64
  Strength strength;
};

}  // namespace thops::fuse
