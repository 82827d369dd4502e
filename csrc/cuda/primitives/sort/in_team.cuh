#pragma once

#include <type_traits>

#include "cuda/primitives/team.cuh"

// Sorts items in memory, shared or global, with a team of any size.
namespace thops::cuda {

// Sorts `count` items with a bitonic network whose comparators all point the same way, so that
// wires past the end need not exist.
template <class Item, class Index, class Less>
__device__ void team_sort(const Team& team, Item* items, Index count, Less less) {
  using Unsigned = std::make_unsigned_t<Index>;
  const Index pairs =
      count <= 1 ? 0 : Index{1} << (bit_width(static_cast<Unsigned>(count - 1)) - 1);
  for (Index half = 1; half < count; half *= 2) {
    for (Index gap = half; gap > 0; gap /= 2) {
      team.sync();
      for (Index pair = team.rank; pair < pairs; pair += team.size) {
        const Index low = 2 * pair - (pair & (gap - 1));
        const Index high = low ^ (gap == half ? 2 * gap - 1 : gap);
        if (high >= count) continue;
        const Item a = items[low];
        const Item b = items[high];
        if (less(b, a)) {
          items[low] = b;
          items[high] = a;
        }
      }
    }
  }
  team.sync();
}

}  // namespace thops::cuda
