#pragma once

#include "cpu/primitives/register_transpose.h"

// Scans of floats in vectors, where each lane goes along a row of its own.
namespace thops::cpu::THOPS_ISA {

// As many doubles as a vector has of `Cell`.
template <class Cell>
struct Doubles {
  static constexpr int kParts = kLanes<Cell> / kLanes<double>;
  // GCC keeps a vector that is wider than a register in memory, so this one only passes through.
  using Whole = Vector<double, kParts * kVectorBytes>;

  Vector<double> parts[kParts];

  THOPS_INLINE static Doubles all(double value) {
    Doubles result;
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA { result.parts[i] = broadcast(value); });
    return result;
  }

  THOPS_INLINE static Doubles of(Vector<Cell> cells) {
    const Whole whole = __builtin_convertvector(cells, Whole);
    Doubles result;
    std::memcpy(result.parts, &whole, sizeof(Whole));
    return result;
  }

  THOPS_INLINE Vector<Cell> cells() const {
    Whole whole;
    std::memcpy(&whole, parts, sizeof(Whole));
    return __builtin_convertvector(whole, Vector<Cell>);
  }

  THOPS_INLINE friend Doubles operator+(Doubles a, Doubles b) {
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA { a.parts[i] += b.parts[i]; });
    return a;
  }

  THOPS_INLINE friend Doubles operator*(Doubles a, Doubles b) {
    unroll<kParts>([&](auto i) THOPS_INLINE_LAMBDA { a.parts[i] *= b.parts[i]; });
    return a;
  }
};

// Any product of some of a lane's factors is zero, or lies between these two. If both are well
// within range, plain doubles round as those of RunningProduct do.
class ProductBounds {
 public:
  THOPS_INLINE void take(Vector<double> factors) {
    const Vector<double> one = broadcast(1.0);
    const Vector<double> magnitudes = greater(factors, -factors);
    // A NaN would hide the factors before it.
    const Vector<double> sizes = magnitudes > 0 ? magnitudes : one;
    lowest_ *= lesser(sizes, one);
    highest_ *= greater(sizes, one);
  }

  THOPS_INLINE bool hold() const { return !any_lane((lowest_ < 0x1p-900) | (highest_ > 0x1p900)); }

  THOPS_INLINE bool hold_across_lanes() const {
    ProductBounds all = *this;
    unroll<ceil_log2(kLanes<double>)>([&](auto step) THOPS_INLINE_LAMBDA {
      all.lowest_ *= swap_lanes<1 << step>(all.lowest_);
      all.highest_ *= swap_lanes<1 << step>(all.highest_);
    });
    return all.hold();
  }

 private:
  Vector<double> lowest_ = broadcast(1.0);
  Vector<double> highest_ = broadcast(1.0);
};

// Calls visit(step, column) for the steps from `first` along a vector's worth of rows, `pitch`
// apart. It goes on past `end` to a whole 16 bytes.
template <class Cell, class Visit>
THOPS_INLINE void for_each_column(const Cell* rows, int64_t pitch, int first, int end,
                                  Visit visit) {
  for (; first < end; first += kCellLanes<Cell>) {
    Vector<Cell> columns[kCellLanes<Cell>];
    load_transposed<Cell>([&](int row) THOPS_INLINE_LAMBDA { return rows + row * pitch + first; },
                          columns);
    unroll<kCellLanes<Cell>>(
        [&](auto i) THOPS_INLINE_LAMBDA { visit(first + i, Doubles<Cell>::of(columns[i])); });
  }
}

}  // namespace thops::cpu::THOPS_ISA
