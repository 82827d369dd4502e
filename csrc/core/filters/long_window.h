#pragma once

#include "core/base/portability.h"

// The order in which a box filter adds a window of more than 31 cells along one axis. It takes
// about three additions for a result at any size. Nothing is ever subtracted, so a NaN or a huge
// number reaches only the windows that hold it.
//
// Results come in *groups* of 16, counted from the start of the axis. A group's windows share a
// *core* of whole *blocks* of 16 cells, which ends where the first window does.
//
//   total    of a block: its cells, added forwards
//   core     the sum of its blocks' totals. The next group's lies one block on, so cores are window
//            sums too: of up to 31 totals added forwards, and else in this same order
//   head     the core, and then the cells before it, backwards to the window's first
//   tail     the window's cells after the core, added forwards
//   result   head + tail
namespace thops {

struct LongWindow {
  static constexpr int kBlock = 16;
  static constexpr int kLongestChain = 2 * kBlock - 1;

  int size;

  THOPS_INLINE static constexpr bool is_long(int size) { return size > kLongestChain; }

  THOPS_INLINE constexpr int core_blocks() const { return size / kBlock - 1; }

  // The cells before the core in a group's first window.
  THOPS_INLINE constexpr int lead() const { return kBlock + size % kBlock; }
};

}  // namespace thops
