#pragma once

#include <cstdint>
#include <string_view>

// What kernels can compute: the enumerator, its name in programs and in arithmetic.h, its number of
// operands, and its Family.
// clang-format off
#define THOPS_FUSE_PRIMITIVES(X)            \
  X(Add, add, 2, Numeric)                   \
  X(Sub, sub, 2, Numeric)                   \
  X(Mul, mul, 2, Numeric)                   \
  X(Neg, neg, 1, Numeric)                   \
  X(Abs, abs, 1, Numeric)                   \
  X(Minimum, minimum, 2, Numeric)           \
  X(Maximum, maximum, 2, Numeric)           \
  X(FloorDivide, floor_divide, 2, Numeric)  \
  X(TruncDivide, trunc_divide, 2, Numeric)  \
  X(Fmod, fmod, 2, Numeric)                 \
  X(Remainder, remainder, 2, Numeric)       \
  X(Pow, pow, 2, Numeric)                   \
  X(And, bitwise_and, 2, Bitwise)           \
  X(Or, bitwise_or, 2, Bitwise)             \
  X(Xor, bitwise_xor, 2, Bitwise)           \
  X(ShiftLeft, bitwise_left_shift, 2, Bitwise)   \
  X(ShiftRight, bitwise_right_shift, 2, Bitwise) \
  X(Less, lt, 2, Comparison)                \
  X(LessEqual, le, 2, Comparison)           \
  X(Equal, eq, 2, Comparison)               \
  X(NotEqual, ne, 2, Comparison)            \
  X(Where, where, 3, Choice)                \
  X(Floor, floor, 1, Rounding)              \
  X(Ceil, ceil, 1, Rounding)                \
  X(Round, round, 1, Rounding)              \
  X(Trunc, trunc, 1, Rounding)              \
  X(Div, div, 2, Floating)                  \
  X(Sqrt, sqrt, 1, Floating)                \
  X(Fma, fma, 3, Floating)                  \
  X(Copysign, copysign, 2, Floating)        \
  X(Exp, exp, 1, Approximate)               \
  X(Exp2, exp2, 1, Approximate)             \
  X(Expm1, expm1, 1, Approximate)           \
  X(Log, log, 1, Approximate)               \
  X(Log2, log2, 1, Approximate)             \
  X(Log10, log10, 1, Approximate)           \
  X(Log1p, log1p, 1, Approximate)           \
  X(Sin, sin, 1, Approximate)               \
  X(Cos, cos, 1, Approximate)               \
  X(Tan, tan, 1, Approximate)               \
  X(Asin, asin, 1, Approximate)             \
  X(Acos, acos, 1, Approximate)             \
  X(Atan, atan, 1, Approximate)             \
  X(Atan2, atan2, 2, Approximate)           \
  X(Sinh, sinh, 1, Approximate)             \
  X(Cosh, cosh, 1, Approximate)             \
  X(Tanh, tanh, 1, Approximate)             \
  X(Asinh, asinh, 1, Approximate)           \
  X(Acosh, acosh, 1, Approximate)           \
  X(Atanh, atanh, 1, Approximate)           \
  X(Erf, erf, 1, Approximate)               \
  X(Erfc, erfc, 1, Approximate)             \
  X(Sigmoid, sigmoid, 1, Approximate)       \
  X(LiftedExp, lifted_exp, 1, Approximate)  \
  X(Hypot, hypot, 2, Approximate)

// These exist for the sake of their derivatives, and are rewritten before a kernel sees them.
// Vanish is for a value that only rounding keeps from 0: it is 0, with its operand's derivative.
#define THOPS_FUSE_SHORTHANDS(X)            \
  X(ClampMin, clamp_min, 2, Numeric)        \
  X(ClampMax, clamp_max, 2, Numeric)        \
  X(Detach, detach, 1, Numeric)             \
  X(Vanish, vanish, 1, Floating)
// clang-format on

namespace thops::fuse {

enum class Family : uint8_t {
  Numeric,      // integers or floats, to the same
  Bitwise,      // integers only
  Comparison,   // to an Int32 of 0 or 1
  Choice,       // by such an Int32
  Rounding,     // floats; nothing to do for integers
  Floating,     // floats; integers are converted first
  Approximate,  // the same, by core/base/math
};

enum class Op : uint8_t {
#define THOPS_ENUMERATOR(Name, name, arity, family) Name,
  THOPS_FUSE_PRIMITIVES(THOPS_ENUMERATOR) THOPS_FUSE_SHORTHANDS(THOPS_ENUMERATOR)
#undef THOPS_ENUMERATOR
      Input,
  Constant,
  Convert,  // between working types
  Narrow,   // to a narrower type and back: wraps an integer, or rounds a float

  // These know that elements lie in slices.
  Spread,  // a slice's value at each of its positions
  Position,
  Length,
  Take,  // the value at one position

  // The reductions, whose rules are in reductions.h
  Total,  // Float64 for floats, so that it is rounded only once
  Mean,
  Peak,
  Excess,  // the sum of e^(x - peak), less 1
};

constexpr bool is_reduction(Op op) {
  return op >= Op::Total;
}

struct OpInfo {
  std::string_view name;
  int arity;
  Family family;
};

inline constexpr OpInfo kOps[] = {
#define THOPS_INFO(Name, name, arity, family) {#name, arity, Family::family},
    THOPS_FUSE_PRIMITIVES(THOPS_INFO) THOPS_FUSE_SHORTHANDS(THOPS_INFO)
#undef THOPS_INFO
};

// For the operations before Input.
constexpr const OpInfo& info_of(Op op) {
  return kOps[static_cast<int>(op)];
}

}  // namespace thops::fuse
