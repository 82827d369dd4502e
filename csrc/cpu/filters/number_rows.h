#pragma once

#include "core/filters/numbers.h"
#include "cpu/filters/bands.h"
#include "cpu/primitives/narrow.h"

namespace thops::cpu::THOPS_ISA {

// As load_converted.
template <class Work>
void load_numbers(Work* rows, int64_t pitch, const NumberImages& images, int64_t image,
                  const Band& band, RowRun run, Work constant);

// `offset` is into the output, whose rows are `stride` apart.
template <class Work>
void store_numbers(const NumberImages& images, int64_t offset, int64_t stride, const Work* rows,
                   int64_t pitch, int count, int width);

// For a row that has just been loaded, and so is in L1.
template <class Work>
THOPS_INLINE void watch_for_hazards(Hazards hazards, const Work* row, int cells) {
  // Rows have room for a last whole vector. A double's trailing words are zeroed, and so harmless.
  using Words = Vector<uint32_t>;
  Words least = ~Words{};
  for (int x = 0; x < cells; x += kLanes<Work>) {
    auto words = Words(load(row + x));
    if constexpr (sizeof(Work) == 8) words = Words(Vector<uint64_t>(words) >> 32);
    least = lesser(least, Hazards::excess_of_word<Work>(words));
  }
  if (any_lane(hazards.include_excess<Work>(least))) hazards.report();
}

// As to_element on each lane, for integers of one or two bytes.
template <class Element>
THOPS_INLINE void store_saturated(Element* target, Vector<float> values) {
  constexpr float kLowest = std::numeric_limits<Element>::min();
  constexpr float kHighest = std::numeric_limits<Element>::max();
  // NOLINTNEXTLINE(misc-redundant-expression): false for NaN
  if constexpr (kLowest < 0) values = values == values ? values : Vector<float>{};
#ifdef __AVX2__
  // The compiler would compare and blend, for fear of a NaN's order.
  values =
      THOPS_WIDEST(min_ps)(THOPS_WIDEST(max_ps)(values, broadcast(kLowest)), broadcast(kHighest));
#else
  values = values > kLowest ? values : broadcast(kLowest);
  values = values < kHighest ? values : broadcast(kHighest);
#endif
  // Adding this rounds, and leaves the integer in the lowest bytes.
  store_low_bits(target, Vector<int32_t>(values + 0x1.8p23F));
}

}  // namespace thops::cpu::THOPS_ISA
