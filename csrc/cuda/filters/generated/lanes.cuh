#pragma once

#include "core/base/arithmetic.h"
#include "core/base/float_formats.h"

// A cell may hold two 16-bit lanes, which one instruction compares or adds. They come from
// different bricks, so no kernel ever shifts a pixel from one lane to the other.
namespace thops::cuda {

// The type that loads an element.
template <class Element>
using Stored = std::conditional_t<kIsHalfWidthFloat<Element>, uint16_t, Element>;

// The bits of the register that holds one.
template <class Element>
using Register = std::conditional_t<sizeof(Element) == 8, uint64_t, uint32_t>;

template <class T>
inline constexpr bool kIsSigned = std::numeric_limits<T>::is_signed;

template <class T>
__device__ __forceinline__ T from_low_bits(uint64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// The part of a Rule for tiles that is about lanes.
template <class CellType, int Lanes>
struct CellsOf {
  using Cell = CellType;
  using Part = Cell;
  static constexpr int kLanes = Lanes;

  static __device__ __forceinline__ Part constant(uint64_t bits) {
    return from_low_bits<Part>(bits);
  }

  static __device__ __forceinline__ Cell pack(const Part (&parts)[Lanes]) {
    if constexpr (Lanes == 1) {
      return parts[0];
    } else {
      return __byte_perm(parts[0], parts[1], 0x5410);
    }
  }

  // The lane is in the low bits, and the others may follow.
  static __device__ __forceinline__ Cell lowered(Cell cell, int lane) {
    if constexpr (Lanes == 1) {
      return cell;
    } else {
      return cell >> 16 * lane;
    }
  }
};

template <class Bits>
struct PlainBits : CellsOf<Register<Bits>, 1> {
  using Input = Bits;

  static __device__ __forceinline__ Register<Bits> widen(Bits input) { return input; }
  static __device__ __forceinline__ Register<Bits> constant(uint64_t bits) {
    return static_cast<Bits>(bits);
  }
};

// Of integers as wide as `Element`, or of two such lanes.
template <class Element, bool IsMaximum, class Cell>
__device__ __forceinline__ Cell integer_extremum(Cell a, Cell b) {
  if constexpr (sizeof(Element) > 2) {
    return IsMaximum ? greater(a, b) : lesser(a, b);
  } else if constexpr (kIsSigned<Element>) {
    return IsMaximum ? __vmaxs2(a, b) : __vmins2(a, b);
  } else {
    return IsMaximum ? __vmaxu2(a, b) : __vminu2(a, b);
  }
}

}  // namespace thops::cuda
