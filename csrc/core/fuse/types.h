#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>

namespace thops::fuse {

inline constexpr int kMaxOperands = 128;  // inputs, and outputs
using OperandSet = std::bitset<kMaxOperands>;

// In the order of promotion, but for the pairs that `promote` names.
enum class Type : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64
};

inline constexpr int kTypeCount = 10;

constexpr std::string_view name_of(Type type) {
  constexpr std::string_view kNames[] = {"bool",  "uint8",   "int8",     "int16",   "int32",
                                         "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(type)];
}

constexpr int width_of(Type type) {
  constexpr int kWidths[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kWidths[static_cast<int>(type)];
}

constexpr bool is_floating(Type type) {
  return type >= Type::Float16;
}

// Kernels compute in four types. Narrower values are held in the 32-bit ones, bool as 0 or 1.
constexpr Type working_type(Type type) {
  return width_of(type) == 8 ? type : is_floating(type) ? Type::Float32 : Type::Int32;
}

constexpr Type promote(Type a, Type b) {
  const Type low = a < b ? a : b;
  const Type high = a < b ? b : a;
  if (low == Type::UInt8 && high == Type::Int8) return Type::Int16;
  return low == Type::Float16 && high == Type::BFloat16 ? Type::Float32 : high;
}

// In torch, a weaker operand raises the result's type only from bool to integer, or to float.
enum class Strength : uint8_t { Number, ZeroDim, Dimensioned };

struct Operand {
  Type type;  // of a number: Bool, Int64 or Float64
  Strength strength;
};

}  // namespace thops::fuse
