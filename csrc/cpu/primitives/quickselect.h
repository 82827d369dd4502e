#pragma once

#include <cstdint>
#include <span>

#include "cpu/primitives/partition.h"

namespace thops::cpu::THOPS_ISA {

// Sets found[i] to the key that would be at ranks[i] - first_rank if `keys` were sorted. `ranks`
// ascend. Overwrites `keys`, and `spare`, which is as large. Both need kPartitionSlack.
template <class Wide>
void quickselect(Wide* keys, Wide* spare, int64_t count, std::span<const uint32_t> ranks,
                 int64_t first_rank, Wide* found);

}  // namespace thops::cpu::THOPS_ISA
