// A row runs down one lane of an array of vectors, or down each lane in turn. Either way nearly all
// comparisons are between whole vectors, and the words change lanes once, on their way out.
#include "cpu/primitives/word_sort.h"

#include <algorithm>

#include "core/primitives/ordered_key.h"
#include "cpu/primitives/bitonic_sort.h"
#include "cpu/primitives/register_transpose.h"
#include "cpu/primitives/vector_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using Words = Vector<int32_t>;
constexpr int kWidth = kLanes<int32_t>;
constexpr int kCell = kCellLanes<int32_t>;

// Calls body(network, level) with the smallest full network that has `count` wires. At most a fifth
// of them are then padding, unless they are very few.
template <class Body>
THOPS_INLINE void with_network(Words* wires, int count, Body body) {
  const int level = greater(ceil_log2(count) - 3, 0);
  const auto block = greater(static_cast<int>(ceil_div(count, 1 << level)), 4);
  unroll<5>([&](auto i) THOPS_INLINE_LAMBDA {
    if (block == i + 4) body(BitonicSort<Words, i + 4>{wires, wires, block << level}, level);
  });
}

void sort_in_lanes(const int32_t* words, int rows, int length, int32_t* sorted) {
  Words wires[kLongestInLane];
  with_network(wires, length, [&](const auto network, int level) THOPS_INLINE_LAMBDA {
    for (int start = 0; start < rows * length; start += kWidth * length) {
      for (int first = 0; first < length; first += kCell) {
        Words cells[kCell];
        load_transposed<int32_t>(
            [&](int row) THOPS_INLINE_LAMBDA { return words + start + row * length + first; },
            cells);
        unroll<kCell>([&](auto i) THOPS_INLINE_LAMBDA { wires[first + i] = cells[i]; });
      }
      for (int i = length; i < network.length; ++i) wires[i] = broadcast(kMaxKey<int32_t>);
      network.sort(0, level);
      store_lanes_as_rows(wires, length, sorted + start);
    }
  });
}

// The stages that cross lanes, of a merge of each `Lanes` of them from two sorted halves.
template <int Lanes>
void merge_across_lanes(Words* wires, int64_t height) {
  const auto is_low = (lane_numbers<int32_t>() & Lanes / 2) == 0;
  for (int64_t top = 0, bottom = height - 1; top <= bottom; ++top, --bottom) {
    Words smaller = wires[top];
    Words larger = swap_lanes<Lanes - 1>(wires[bottom]);
    order_pair(smaller, larger);
    wires[top] = clean_lanes<Lanes / 2>(is_low ? smaller : larger);
    wires[bottom] = clean_lanes<Lanes / 2>(swap_lanes<Lanes - 1>(is_low ? larger : smaller));
  }
}

void sort_across_lanes(int32_t* words, int length, int32_t* sorted) {
  auto* const wires = reinterpret_cast<Words*>(words);
  const auto count = static_cast<int>(ceil_div(length, kWidth));
  int height = 0;
  with_network(wires, count, [&](const auto network, int level) THOPS_INLINE_LAMBDA {
    height = static_cast<int>(network.length);
    std::fill(words + length, words + network.length * kWidth, kMaxKey<int32_t>);
    network.sort(0, level);
    unroll<ceil_log2(kWidth)>([&](auto step) THOPS_INLINE_LAMBDA {
      merge_across_lanes<2 << step>(wires, height);
      network.clean(0, level);
    });
  });
  store_lanes_as_rows(wires, height, sorted);
}

}  // namespace

void sort_words(int32_t* words, int rows, int length, int32_t* sorted) {
  if (rows > 1) return sort_in_lanes(words, rows, length, sorted);
  if (length > 4 * kWidth) return sort_across_lanes(words, length, sorted);
  std::copy_n(words, length, sorted);
  store(sorted + length, broadcast(kMaxKey<int32_t>));
  sort_vectors(sorted, ceil_div(length, kWidth));
}

}  // namespace thops::cpu::THOPS_ISA
