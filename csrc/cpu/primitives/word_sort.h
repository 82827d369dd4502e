#pragma once

#include "cpu/primitives/simd.h"

// Sorting networks for rows of 32-bit words, of any length.
namespace thops::cpu::THOPS_ISA {

// Rows up to this long are best sorted together, one in each lane.
inline constexpr int kLongestInLane = 16 * kLanes<int32_t>;

// How many words both arrays of sort_words need.
constexpr int64_t room_to_sort_words(int64_t rows, int64_t length) {
  return rows == 1 ? length + length / 4 + 8 * kLanes<int32_t>
                   : (rows + 2 * kLanes<int32_t>)*length + kLanes<int32_t>;
}

// Sorts rows that follow one another into `sorted`, and overwrites `words`, which is aligned. There
// is one row, or they are at most kLongestInLane long.
void sort_words(int32_t* words, int rows, int length, int32_t* sorted);

}  // namespace thops::cpu::THOPS_ISA
