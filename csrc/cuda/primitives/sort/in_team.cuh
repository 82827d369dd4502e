#pragma once

#include <type_traits>

#include "cuda/primitives/team.cuh"

// Sorts items in memory, shared or global, with a team of any size.
namespace thops::cuda {

// Calls order(low, high) for a bitonic network on `count` wires. Its comparators all point the same
// way, so that wires past the end need not exist.
template <class Index, class Order>
__device__ void for_each_comparator(const Team& team, Index count, Order order) {
  using Unsigned = std::make_unsigned_t<Index>;
  const Index pairs =
      count <= 1 ? 0 : Index{1} << (bit_width(static_cast<Unsigned>(count - 1)) - 1);
  for (Index half = 1; half < count; half *= 2) {
    for (Index gap = half; gap > 0; gap /= 2) {
      team.sync();
      for (Index pair = team.rank; pair < pairs; pair += team.size) {
        const Index low = 2 * pair - (pair & (gap - 1));
        const Index high = low ^ (gap == half ? 2 * gap - 1 : gap);
        if (high < count) order(low, high);
      }
    }
  }
  team.sync();
}

}  // namespace thops::cuda
