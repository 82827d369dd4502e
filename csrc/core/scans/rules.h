#pragma once

#include <cmath>

#include "core/base/arithmetic.h"
#include "core/base/elements.h"
#include "core/scans/problem.h"

// What a scan computes. Elements reach a rule as its `Cell`, and results leave as one.
//
//   lift(cell, at, position)     the State of one element, at that position of the slice at `at`
//   combine(earlier, later)      in which `identity()` only ever stands first
//   finish(state, at, position)  a result
namespace thops {

struct ScanRule {
  static constexpr bool kIsAssociative = false;
  static constexpr bool kHasIndices = false;
};

template <class Number>
struct RunningSum : ScanRule {
  using Cell = Number;
  using State = double;

  THOPS_INLINE static State identity() { return 0; }
  THOPS_INLINE static State lift(Cell cell, SliceOffsets, int64_t) { return cell; }
  THOPS_INLINE static State combine(State earlier, State later) { return earlier + later; }
  THOPS_INLINE static Cell finish(State sum, SliceOffsets, int64_t) {
    return static_cast<Cell>(sum);
  }
};

// Integers wrap around.
template <bool Multiplies>
struct RunningInteger : ScanRule {
  using Cell = int64_t;
  using State = uint64_t;
  static constexpr bool kIsAssociative = true;

  THOPS_INLINE static State identity() { return Multiplies; }
  THOPS_INLINE static State lift(Cell cell, SliceOffsets, int64_t) { return cell; }
  THOPS_INLINE static State combine(State a, State b) { return Multiplies ? a * b : a + b; }
  THOPS_INLINE static Cell finish(State total, SliceOffsets, int64_t) {
    return static_cast<Cell>(total);
  }
};

// The exponent is kept apart. Otherwise a unit's product could overflow where no result does, and
// make a NaN of an earlier zero.
struct RunningProduct : ScanRule {
  using Cell = double;
  struct State {
    double fraction;  // within 2^500 of 1 either way, or else 0, infinite or NaN
    int64_t exponent;
  };

  THOPS_INLINE static State identity() { return {1, 0}; }

  THOPS_INLINE static State lift(Cell cell, SliceOffsets, int64_t) { return in_range({cell, 0}); }

  THOPS_INLINE static State combine(State earlier, State later) {
    return in_range({earlier.fraction * later.fraction, earlier.exponent + later.exponent});
  }

  // At most one of the multiplications rounds.
  THOPS_INLINE static Cell finish(State product, SliceOffsets, int64_t) {
    if (product.exponent == 0) return product.fraction;
    // Processors are slow to underflow.
    if (product.exponent < -1600)
      return std::abs(product.fraction) <= 0x1p500 ? product.fraction * 0 : product.fraction;
    const auto exponent = static_cast<int>(lesser<int64_t>(product.exponent, 2000));
    return times_power_of_two(product.fraction, exponent);
  }

 private:
  static constexpr int kBias = 1023;

  // Scaling by a power of two changes no rounding, so it can wait until it is needed.
  THOPS_INLINE static State in_range(State product) {
    const auto biased = static_cast<uint32_t>(bits_as<uint64_t>(product.fraction) >> 52) & 0x7ff;
    if (biased - (kBias - 500) < 1000) return product;
    if (biased == 0x7ff || product.fraction == 0) return {product.fraction, 0};
    return biased > kBias ? State{product.fraction * 0x1p-600, product.exponent + 600}
                          : State{product.fraction * 0x1p600, product.exponent - 600};
  }
};

// Cells are an element's bits. As in torch, a NaN beats any number, and the later of equals wins.
template <class Key>
class RunningExtremum : public ScanRule {
 public:
  using Cell = Key;
  struct State {
    Key key;
    uint32_t position;
  };
  static constexpr bool kIsAssociative = true;
  static constexpr bool kHasIndices = true;

  explicit RunningExtremum(const ScanProblem& problem)
      : codec_(problem.input.dtype),
        data_(problem.input.data),
        stride_(problem.input.plan.stride),
        spare_bits_(8 * (static_cast<int>(sizeof(Key)) - width_of(problem.input.dtype))) {
    if (problem.kind == ScanKind::Minimum) codec_.reverse();
  }

  THOPS_INLINE static State identity() { return {kMinKey<Key>, 0}; }

  THOPS_INLINE State lift(Cell bits, SliceOffsets, int64_t position) const {
    const auto at_top = static_cast<std::make_unsigned_t<Key>>(bits) << spare_bits_;
    return {codec_.encode(static_cast<Key>(at_top), /*nan_as=*/kMaxKey<Key>),
            static_cast<uint32_t>(position)};
  }

  // Of a compiler vector of cells.
  template <class Cells>
  THOPS_INLINE Cells keys_of(Cells bits) const {
    return codec_.encode(bits << spare_bits_, /*nan_as=*/kMaxKey<Key>);
  }

  THOPS_INLINE static State combine(State earlier, State later) {
    const bool stays = later.key < earlier.key;
    return {stays ? earlier.key : later.key, stays ? earlier.position : later.position};
  }

  THOPS_INLINE Cell finish(State best, SliceOffsets at, int64_t) const {
    if (codec_.float_sign == 0 || (best.key != codec_.flip && best.key != kMaxKey<Key>))
      return codec_.decode(best.key) >> spare_bits_;
    const int64_t offset = at.input + best.position * stride_;
    return spare_bits_ == 0 ? static_cast<const Key*>(data_)[offset]
                            : static_cast<const int16_t*>(data_)[offset];
  }

 private:
  KeyCodec<Key> codec_;
  const void* data_;
  int64_t stride_;
  int spare_bits_;
};

// Each element names its owner: the first of its stretch of the slice. Run in reverse, this gives
// an owner the sum of its stretch, and the other elements 0.
struct SumToOwners : ScanRule {
  using Cell = double;
  struct State {
    double sum;
    int64_t owner;
  };

  const int64_t* owners;
  int64_t step;

  THOPS_INLINE static State identity() { return {0, -1}; }

  THOPS_INLINE State lift(Cell cell, SliceOffsets at, int64_t position) const {
    return {cell, owners[at.output + position * step]};
  }

  THOPS_INLINE static State combine(State earlier, State later) {
    return {(earlier.owner == later.owner ? earlier.sum : 0) + later.sum, later.owner};
  }

  THOPS_INLINE static Cell finish(State state, SliceOffsets, int64_t position) {
    return state.owner == position ? state.sum : 0;
  }
};

template <class Body>
void with_scan_rule(const ScanProblem& problem, Body body) {
  const DType dtype = problem.input.dtype;
  switch (problem.kind) {
    case ScanKind::Sum:
      if (!is_floating(dtype)) return body(RunningInteger<false>{});
      if (problem.output_dtype == DType::Float64) return body(RunningSum<double>{});
      return body(RunningSum<float>{});
    case ScanKind::Product:
      return is_floating(dtype) ? body(RunningProduct{}) : body(RunningInteger<true>{});
    case ScanKind::SumToOwners:
      return body(SumToOwners{{}, problem.indices, problem.input.plan.output_step});
    default:
      if (width_of(dtype) == 8) return body(RunningExtremum<int64_t>(problem));
      return body(RunningExtremum<int32_t>(problem));
  }
}

// Calls `body` with a value of the type in memory from which a Cell is converted, or to which it
// is. For an integer Cell, a float is its bits.
template <class Cell, bool IsOutput, class Body>
THOPS_INLINE void with_element_type(DType dtype, Body body) {
  if constexpr (std::is_floating_point_v<Cell>) {
    if (dtype == DType::Float16) return body(Float16{});
    if (dtype == DType::BFloat16) return body(BFloat16{});
    if (dtype == DType::Float32) return body(float{});
  } else {
    if constexpr (!IsOutput) {
      if (dtype == DType::Bool) return body(Truth{});
      if (dtype == DType::UInt8) return body(uint8_t{});
      if (dtype == DType::UInt16) return body(uint16_t{});
      if (sizeof(Cell) == 8 && dtype == DType::UInt32) return body(uint32_t{});
    }
    if (dtype <= DType::Int8) return body(int8_t{});
    if (dtype <= DType::Int16 || dtype == DType::Float16 || dtype == DType::BFloat16)
      return body(int16_t{});
    if (sizeof(Cell) == 8 && dtype <= DType::Int32) return body(int32_t{});
  }
  body(Cell{});
}

}  // namespace thops
