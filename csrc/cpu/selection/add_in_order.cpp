#include "core/base/arithmetic.h"
#include "core/base/float_types.h"
#include "core/selection/addition.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

void add_in_order(const AdditionProblem& problem) {
  with_float_types(problem.dtype, [&]<class Float>(Float, auto) {
    const auto* amounts = static_cast<const Float*>(problem.amounts);
    parallel_for(
        problem.slices, grain_for(problem.entries, 1 << 13), [&](int64_t begin, int64_t end) {
          // A few slices at a time share the lines of the entries, and keep their totals in cache.
          constexpr int64_t kTogether = 16;
          for (int64_t first = begin; first < end; first += kTogether) {
            const int64_t count = lesser(end - first, kTogether);
            Float* totals[kTogether];
            for (int64_t i = 0; i < count; ++i)
              totals[i] = static_cast<Float*>(problem.totals) + problem.start_of(first + i);
            for (int64_t entry = 0; entry < problem.entries; ++entry) {
              for (int64_t i = 0, item = entry * problem.slices + first; i < count; ++i, ++item) {
                Float& total = totals[i][problem.positions[item] * problem.inner];
                total = rounded_sum(total, amounts[item]);
              }
            }
          }
        });
  });
}

}  // namespace thops::cpu::THOPS_ISA
