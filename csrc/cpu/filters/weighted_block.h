#pragma once

#include "cpu/filters/number_rows.h"
#include "cpu/filters/sweep.h"

namespace thops::cpu::THOPS_ISA {

// The sums of kRowsAtOnce rows by two vectors, in registers.
template <class Work>
struct WeightedBlock {
  using V = Vector<Work>;

  V sums[kRowsAtOnce][2];

  THOPS_INLINE WeightedBlock() {
    for_each([&](auto r, auto v) THOPS_INLINE_LAMBDA { sums[r][v] = broadcast<Work>(-0.0); });
  }

  template <class Visit>
  THOPS_INLINE static void for_each(Visit visit) {
    unroll<kRowsAtOnce>([&](auto r) THOPS_INLINE_LAMBDA {
      unroll<2>([&](auto v) THOPS_INLINE_LAMBDA { visit(r, v); });
    });
  }

  // Row r adds weights[tap] times window[r + tap] from column x, for each tap in turn.
  THOPS_INLINE void add_down(const Work* const* window, int64_t x, const Work* weights, int taps) {
    // Whether a row stays in registers while it slides through the windows of all four results.
    constexpr bool kKeepsCells = kVectorRegisters >= 32;
    V cells[kRowsAtOnce][2];
    const Work* rows[kRowsAtOnce];
    for_each([&](auto r, auto v) THOPS_INLINE_LAMBDA {
      if constexpr (r > 0) rows[r] = window[r - 1] + x;
      if constexpr (r > 0 && kKeepsCells) cells[r][v] = load(rows[r] + v * kLanes<Work>);
    });
    for (int tap = 0; tap < taps; ++tap) {
      const V weight = broadcast(weights[tap]);
      unroll<kRowsAtOnce - 1>([&](auto r) THOPS_INLINE_LAMBDA { rows[r] = rows[r + 1]; });
      rows[kRowsAtOnce - 1] = window[tap + kRowsAtOnce - 1] + x;
      for_each([&](auto r, auto v) THOPS_INLINE_LAMBDA {
        if constexpr (r + 1 < kRowsAtOnce && kKeepsCells) {
          cells[r][v] = cells[r + 1][v];
        } else {
          cells[r][v] = load(rows[r] + v * kLanes<Work>);
        }
        sums[r][v] = fused_multiply_add(weight, cells[r][v], sums[r][v]);
      });
    }
  }

  THOPS_INLINE void divide(Work divisor) {
    if (divisor != 1) for_each([&](auto r, auto v) THOPS_INLINE_LAMBDA { sums[r][v] /= divisor; });
  }

  // Its first `count` rows.
  THOPS_INLINE void store_to(RowSpan<Work> target, int row, int64_t x,
                             int count = kRowsAtOnce) const {
    for_each([&](auto r, auto v) THOPS_INLINE_LAMBDA {
      if (r < count) store(target[row + r] + x + v * kLanes<Work>, sums[r][v]);
    });
  }
};

}  // namespace thops::cpu::THOPS_ISA
