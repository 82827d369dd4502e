#pragma once

#include <utility>

#include "core/base/arithmetic.h"
#include "core/base/portability.h"

namespace thops {

// Batcher's odd-even merge sort on N wires, for any N, built at compile time.
template <int N>
struct SortingNetwork {
  int low[N * 10] = {};
  int high[N * 10] = {};
  int size = 0;

  THOPS_INLINE constexpr SortingNetwork() {
    for (int run = 1; run < N; run *= 2) {
      for (int gap = run; gap > 0; gap /= 2) {
        for (int wire = gap % run; wire + gap < N; ++wire) {
          const bool starts_pair = (wire - gap % run) % (2 * gap) < gap;
          const bool same_merge = wire / (2 * run) == (wire + gap) / (2 * run);
          if (starts_pair && same_merge) {
            low[size] = wire;
            high[size++] = wire + gap;
          }
        }
      }
    }
  }
};

// Leaves the smaller in `low` and the larger in `high`; lane by lane for vectors.
template <class T>
THOPS_INLINE void order_pair(T& low, T& high) {
  const T smaller = lesser(low, high);
#ifdef __AVX512F__
  // Intel cores run 512-bit min and max on one port, but this vpternlog on two.
  high = low ^ high ^ smaller;
#else
  high = greater(low, high);
#endif
  low = smaller;
}

namespace detail {

template <int Low, int High, class T>
THOPS_INLINE void order_wires(T* wires) {
  order_pair(wires[Low], wires[High]);
}

template <int N, class T, int... Step>
THOPS_INLINE void run_network([[maybe_unused]] T* wires, std::integer_sequence<int, Step...>) {
  [[maybe_unused]] constexpr SortingNetwork<N> kNetwork;
  (order_wires<kNetwork.low[Step], kNetwork.high[Step]>(wires), ...);
}

template <int First, class T, int... Wire>
THOPS_INLINE void order_halves(T* wires, std::integer_sequence<int, Wire...>) {
  (order_wires<First + Wire, First + int{sizeof...(Wire)} + Wire>(wires), ...);
}

}  // namespace detail

// Every index is a constant, so `wires` stays in registers.
template <int N, class T>
THOPS_INLINE void sort_registers(T (&wires)[N]) {
  detail::run_network<N>(wires, std::make_integer_sequence<int, SortingNetwork<N>().size>{});
}

// Sorts wires[First] to wires[First + Count - 1], which rise and then fall, or are a rotation of
// such a sequence: the last stages of a bitonic merge.
template <int First, int Count, class T>
THOPS_INLINE void clean_registers(T* wires) {
  if constexpr (Count % 2 == 0) {
    detail::order_halves<First>(wires, std::make_integer_sequence<int, Count / 2>{});
    clean_registers<First, Count / 2>(wires);
    clean_registers<First + Count / 2, Count / 2>(wires);
  } else if constexpr (Count > 1) {
    detail::run_network<Count>(wires + First,
                               std::make_integer_sequence<int, SortingNetwork<Count>().size>{});
  }
}

}  // namespace thops
