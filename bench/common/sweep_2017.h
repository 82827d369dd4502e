#pragma once

#include <vector>

#include "common/inputs.h"

namespace thops::bench {

// The times are Torch's from 2017, in microseconds: means of 10 loops on unknown hardware. 0 for a
// case that was not measured then.
struct SweepCase {
  Case where;
  int th_2017 = 0;
  int thc_2017 = 0;
};

// The 65 cases of the TH-versus-THC sweep, in their original order.
const std::vector<SweepCase>& sweep_2017();

}  // namespace thops::bench
