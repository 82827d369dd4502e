#pragma once

#include "core/base/unroll.h"
#include "core/filters/rank.h"
#include "core/primitives/sorting_network.h"

// Small windows: each goes through a median network of its own. Spare wires hold keys below or
// above all others, in the numbers that bring the wanted rank to the middle.
namespace thops {

inline constexpr int kMaxNetworkWires = 49;

constexpr int64_t wires_needed(const WindowRank& rule, int64_t rank) {
  return 2 * greater(rank, rule.count - 1 - rank) + 1;
}

inline bool fits_network(const WindowRank& rule) {
  return wires_needed(rule, rule.full_rank()) <= kMaxNetworkWires;
}

// Calls `body` with the number of wires as a compile-time constant.
template <class Body>
void with_network(const WindowRank& rule, Body body) {
  const int64_t needed = wires_needed(rule, rule.full_rank());
  [&]<int... Wires>(std::integer_sequence<int, Wires...>) {
    (void)((needed <= Wires && (body(std::integral_constant<int, Wires>{}), true)) || ...);
  }
  (std::integer_sequence<int, 3, 5, 9, 15, 25, 27, kMaxNetworkWires>{});
}

template <class V>
THOPS_INLINE V median_of_three(V a, V b, V c) {
  return greater(lesser(a, b), lesser(greater(a, b), c));
}

// Of three sorted triples.
template <class V>
THOPS_INLINE V median_of_triples(const V (&a)[3], const V (&b)[3], const V (&c)[3]) {
  return median_of_three(greater(greater(a[0], b[0]), c[0]), median_of_three(a[1], b[1], c[1]),
                         lesser(lesser(a[2], b[2]), c[2]));
}

// The compiler drops the comparisons of the sort that the middle does not depend on.
template <int N, class V>
THOPS_INLINE V middle_wire(V (&wires)[N]) {
  if constexpr (N == 9) {  // 30 operations, where the sort leaves 40
    V triples[3][3] = {{wires[0], wires[1], wires[2]},
                       {wires[3], wires[4], wires[5]},
                       {wires[6], wires[7], wires[8]}};
    sort_registers(triples[0]);
    sort_registers(triples[1]);
    sort_registers(triples[2]);
    return median_of_triples(triples[0], triples[1], triples[2]);
  } else {
    sort_registers(wires);
    return wires[N / 2];
  }
}

// The rule in the terms of a network of N wires.
template <int N, class Key>
struct NetworkRule {
  WindowRank rule;
  int count;
  int first_high;  // spare wires before this one are low

  explicit NetworkRule(const WindowRank& rule)
      : rule(rule), count(rule.count), first_high(count + N / 2 - rule.full_rank()) {}

  // `load(i)` gives key i of the window; `V` is Key, or a vector with a window in each lane.
  template <class V, class Load>
  THOPS_INLINE V select(Load load, bool may_have_nan) const {
    V wires[N];
    if (count == N) {
      unroll<N>([&](auto i) THOPS_INLINE_LAMBDA { wires[i] = load(i); });
    } else {
      unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
        const Key spare = i < first_high ? kMinKey<Key> : kMaxKey<Key>;
        wires[i] = i < count ? load(i) : V(V{} + spare);
      });
    }
    V floor = V{} + kMinKey<Key>;
    if (sizeof(Key) > 1 && may_have_nan) floor = set_nans_aside(wires);
    return greater(middle_wire(wires), floor);
  }

 private:
  // NaNs become spare wires. Returns the NaN key where that is the result, and else the lowest.
  template <class V>
  THOPS_INLINE V set_nans_aside(V (&wires)[N]) const {
    const V one = V{} + 1;
    // The high spare wires look like NaNs, but come last, and so are never turned.
    V valid = V{} + static_cast<Key>(count + N - first_high);
    unroll<N>([&](auto i) THOPS_INLINE_LAMBDA { valid -= wires[i] == kMaxKey<Key> ? one : V{}; });
    V to_turn = static_cast<Key>(rule.full_rank()) - rule.rank_among<Key>(valid);
    if (rule.ignores_nan) {
      unroll<N>([&](auto i) THOPS_INLINE_LAMBDA {
        const V turns = wires[i] == kMaxKey<Key> ? lesser(to_turn, one) : V{};
        wires[i] = turns > 0 ? V(V{} + kMinKey<Key>) : wires[i];
        to_turn -= turns;
      });
    }
    const auto enough = static_cast<Key>(rule.ignores_nan ? 1 : count);
    return valid < enough ? V(V{} + kMaxKey<Key>) : V(V{} + kMinKey<Key>);
  }
};

}  // namespace thops
