#pragma once

#include <cstdint>
#include <span>

#include "cpu/selection/compress.h"

namespace thops::cpu::THOPS_ISA {

// Arrays passed to quickselect need this many elements of room past their end.
inline constexpr int kSelectSlack = kLanes<int32_t>;

// Sets found[i] to the key that would be at ranks[i] - first_rank if `keys` were sorted. `ranks`
// ascend. Overwrites `keys`, and `spare`, which is as large.
template <class Wide>
void quickselect(Wide* keys, Wide* spare, int64_t count, std::span<const uint32_t> ranks,
                 int64_t first_rank, Wide* found);

}  // namespace thops::cpu::THOPS_ISA
