#pragma once

#include "core/filters/rounding.h"
#include "cuda/filters/generated/arguments.h"
#include "cuda/filters/generated/lanes.cuh"

// What a sweep makes of a window. Beside what tile.cuh asks of a Rule, these can `combine` an
// earlier cell with a later one. Unless that `kIsAssociative`, the order is the documented one.
namespace thops::cuda {

// A linear filter. `KnownDivisor` is that of the arguments, or 0 if it is no small whole number.
template <class Element, class Work, class Result, bool Watches, int KnownDivisor>
class Sums : public CellsOf<Work, 1> {
 public:
  using Input = Stored<Element>;
  using Output = Stored<Result>;
  static constexpr bool kIsAssociative = false;

  __device__ explicit Sums(const SweepArguments& arguments)
      : arguments_(arguments),
        constant_(arguments.constant != nullptr ? *static_cast<const Work*>(arguments.constant)
                                                : from_low_bits<Work>(arguments.bricks.constant)) {}

  __device__ __forceinline__ Work constant(uint64_t) const { return constant_; }

  __device__ __forceinline__ Work widen(Input input) {
    const Work number = convert<Work>(Element{input});
    if (Watches) least_excess_ = min(least_excess_, Hazards::excess_of(number));
    return number;
  }

  __device__ __forceinline__ void end_loads() const {
    if (Watches && arguments_.hazards.include_excess<Work>(least_excess_))
      arguments_.hazards.report();
  }

  static __device__ __forceinline__ Work combine(Work earlier, Work later) {
    return earlier + later;
  }

  __device__ __forceinline__ Register<Output> finish(Work sum, int, void*) const {
    return narrow(divided(sum));
  }

 private:
  __device__ __forceinline__ Work divided(Work sum) const {
    if constexpr (KnownDivisor == 1) {
      return sum;
    } else if constexpr (KnownDivisor != 0 && std::is_same_v<Result, Float16>) {
      // The remainder is exact, so one correction gives the rounded quotient. Sums that are too
      // small for that to hold round to zero in float16 anyway.
      constexpr Work kReciprocal = Work{1} / KnownDivisor;
      const Work estimate = sum * kReciprocal;
      const Work excess = fma(Work{KnownDivisor}, estimate, -sum);
      return excess == excess ? fma(-excess, kReciprocal, estimate) : estimate;
    } else {
      return sum / (KnownDivisor != 0 ? KnownDivisor : static_cast<Work>(arguments_.divisor));
    }
  }

  // The GPU's conversions round, saturate and treat a NaN as to_element does.
  static __device__ __forceinline__ Register<Result> narrow(Work result) {
    if constexpr (sizeof(Result) > 2) {
      return bits_as<Register<Result>>(to_element<Result>(result));
    } else if constexpr (sizeof(Work) == 8) {
      return bits_as<Output>(to_element<Result>(result));
    } else {
      uint32_t bits;
#define THOPS_CONVERT(Type, instruction) \
  if constexpr (std::is_same_v<Result, Type>) asm(instruction ";" : "=r"(bits) : "f"(result))
      THOPS_CONVERT(uint8_t, "cvt.rni.sat.u8.f32 %0, %1");
      THOPS_CONVERT(int8_t, "cvt.rni.sat.s8.f32 %0, %1");
      THOPS_CONVERT(uint16_t, "cvt.rni.sat.u16.f32 %0, %1");
      THOPS_CONVERT(int16_t, "cvt.rni.sat.s16.f32 %0, %1");
#if __CUDA_ARCH__ >= 800
      THOPS_CONVERT(Float16, "cvt.rn.f16x2.f32 %0, %1, %1");
      THOPS_CONVERT(BFloat16, "cvt.rn.bf16x2.f32 %0, %1, %1");
#else
      if constexpr (kIsHalfWidthFloat<Result>) bits = convert<Result>(result).bits;
#endif
#undef THOPS_CONVERT
      return bits;
    }
  }

  const SweepArguments& arguments_;
  Work constant_;
  uint32_t least_excess_ = UINT32_MAX;
};

// The mean of `Count` integers, or with a Count of 1 a sum on the way there. Signed elements are
// raised by half their range. That is an even number, so ties still round to even.
template <class Element, class Cell, class Result, int Lanes, uint64_t Count>
struct IntegerMean : CellsOf<Cell, Lanes> {
  using Input = std::make_unsigned_t<Element>;
  using Output = std::make_unsigned_t<Result>;
  static constexpr bool kIsAssociative = true;

  __device__ explicit IntegerMean(const SweepArguments&) {}

  static __device__ __forceinline__ Cell widen(Input input) {
    return input ^ static_cast<Input>(std::numeric_limits<Element>::min());
  }

  static __device__ __forceinline__ void end_loads() {}

  static __device__ __forceinline__ Cell combine(Cell earlier, Cell later) {
    return earlier + later;
  }

  static __device__ __forceinline__ Register<Output> finish(Cell sums, int lane, void*) {
    const Cell sum = Lanes == 1 ? sums : __byte_perm(sums, 0, 0x4410 + 0x22 * lane);
    const Cell raised = sum + Cell{Count / 2};
    Cell mean = raised / Cell{Count};
    if (Count % 2 == 0 && mean * Cell{Count} == raised) mean &= ~Cell{1};
    return mean ^ static_cast<Output>(std::numeric_limits<Result>::min());
  }
};

// Whether `later` takes the place of `earlier` as their extremum.
template <bool IsMaximum, class Float>
__device__ __forceinline__ bool displaces(Float later, Float earlier) {
  const bool holds = IsMaximum ? later <= earlier : earlier <= later;
  return (earlier == earlier) & !holds;
}

// Floats are compared as such, and the earlier of two equal ones is kept, as is the first NaN. So
// a sweep along x, then y, then z gives the bits of a window's first extremum at any data's cost.
template <class Element, bool IsMaximum, bool IsBool>
struct Extremum : CellsOf<std::conditional_t<sizeof(Element) <= 2, uint32_t, Element>,
                          sizeof(Element) <= 2 ? 2 : 1> {
  using Cell = typename Extremum::CellsOf::Cell;
  using Input = Stored<Element>;
  using Output = Input;
  static constexpr bool kIsAssociative = true;

  __device__ explicit Extremum(const SweepArguments&) {}

  static __device__ __forceinline__ Cell widen(Input input) { return input; }

  static __device__ __forceinline__ void end_loads() {}

  static __device__ __forceinline__ Cell combine(Cell earlier, Cell later) {
    if constexpr (std::is_integral_v<Element>) {
      return integer_extremum<Element, IsMaximum>(earlier, later);
    } else if constexpr (kIsHalfWidthFloat<Element>) {
      const uint32_t holds = IsMaximum ? at_most(later, earlier) : at_most(earlier, later);
      const uint32_t replaces = at_most(earlier, earlier) & ~holds;
      return (later & replaces) | (earlier & ~replaces);
    } else {
      return displaces<IsMaximum>(later, earlier) ? later : earlier;
    }
  }

  static __device__ __forceinline__ Register<Output> finish(Cell cell, int lane, void*) {
    const auto bits = bits_as<Register<Output>>(Extremum::lowered(cell, lane));
    return IsBool ? (bits & 0xff) != 0 : bits;
  }

 private:
  // All the bits of each lane in which a <= b.
  static __device__ __forceinline__ uint32_t at_most(uint32_t a, uint32_t b) {
    uint32_t mask;
    if constexpr (std::is_same_v<Element, Float16>) {
      asm("set.le.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
    } else {
#if __CUDA_ARCH__ >= 900
      asm("set.le.u32.bf16x2 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
#else
      mask = (bits_as<float>(a << 16) <= bits_as<float>(b << 16) ? 0xffffU : 0) |
             (bits_as<float>(a & 0xffff0000U) <= bits_as<float>(b & 0xffff0000U) ? 0xffff0000U : 0);
#endif
    }
    return mask;
  }
};

// The same for floats of up to 32 bits, with the low half of each one's address in a contiguous
// input. The last sweep writes how far that is from the result's own pixel.
template <class Element, bool IsMaximum, bool IsFirst, bool IsLast>
class PlacedExtremum : public CellsOf<uint2, 1> {
 public:
  using Input = std::conditional_t<IsFirst, Stored<Element>, uint2>;
  using Output = int64_t;
  static constexpr bool kIsAssociative = true;

  __device__ explicit PlacedExtremum(const SweepArguments& arguments) : arguments_(arguments) {}

  static __device__ __forceinline__ uint2 widen(Input input, const Input* address) {
    if constexpr (IsFirst) {
      return {bits_as<uint32_t>(convert<float>(Element{input})), low_half(address)};
    } else {
      return input;
    }
  }

  static __device__ __forceinline__ uint2 constant(uint64_t bits) {
    return {bits_as<uint32_t>(convert<float>(from_low_bits<Element>(bits))), kNoAddress};
  }

  static __device__ __forceinline__ void end_loads() {}

  static __device__ __forceinline__ uint2 combine(uint2 earlier, uint2 later) {
    return displaces<IsMaximum>(bits_as<float>(later.x), bits_as<float>(earlier.x)) ? later
                                                                                    : earlier;
  }

  __device__ __forceinline__ int64_t finish(uint2 cell, int, void* target) const {
    if (!IsLast) return bits_as<int64_t>(cell);
    const auto own = static_cast<uint32_t>(static_cast<int64_t*>(target) -
                                           static_cast<int64_t*>(arguments_.bricks.output));
    constexpr int kLogBytes = ceil_log2(sizeof(Element));
    const auto bytes =
        static_cast<int>(cell.y - low_half(arguments_.first_input) - (own << kLogBytes));
    return cell.y == kNoAddress ? kFromConstant : bytes >> kLogBytes;
  }

 private:
  static constexpr uint32_t kNoAddress = 1;

  static __device__ __forceinline__ uint32_t low_half(const void* address) {
    return static_cast<uint32_t>(reinterpret_cast<uint64_t>(address));
  }

  const SweepArguments& arguments_;
};

}  // namespace thops::cuda
