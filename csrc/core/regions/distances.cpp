#include "core/regions/distances.h"

#include <algorithm>
#include <bit>

namespace thops {

DistancePlan::DistancePlan(const DistanceProblem& problem)
    : DistanceProblem(problem),
      weights{1, 1, 1},
      x_bits(ceil_log2(width)),
      is_isotropic(sampling[0] == sampling[2] && sampling[1] == sampling[2]) {
  const double steps[3] = {depth - 1.0, height - 1.0, width - 1.0};
  const auto diagonal = [&](auto weight_of) {
    double total = 0;
    for (int dim = 0; dim < 3; ++dim) total += weight_of(dim) * steps[dim] * steps[dim];
    return total;
  };
  if (!is_isotropic) {
    // Scaling by a power of two keeps the squares of short binary fractions exact.
    const auto square = [&](int dim) { return steps[dim] > 0 ? sampling[dim] * sampling[dim] : 0; };
    const int scale = 59 - std::ilogb(diagonal(square));
    uint64_t all_bits = 0;
    for (int dim = 0; dim < 3; ++dim) {
      if (steps[dim] == 0) continue;
      weights[dim] = std::max<int64_t>(std::llround(std::ldexp(square(dim), scale)), 1);
      all_bits |= weights[dim];
    }
    for (int64_t& weight : weights)
      weight = std::max<int64_t>(weight >> std::countr_zero(all_bits), 1);
  }
  has_narrow_costs =
      diagonal([&](int dim) { return static_cast<double>(weights[dim]); }) < kNoCost<int32_t>;
}

}  // namespace thops
