#include "core/tuning/routing.h"
#include "cpu/runtime/kernels.h"
#include "cpu/scans/strategies.h"

namespace thops::cpu::THOPS_ISA {

void scan(const ScanProblem& problem) {
  const SlicePlan& plan = problem.input.plan;
  route({
      {.name = "cpu/scan/columns",
       .fits = has_dense_columns(plan),
       .pays = plan.batch[0].size >= (plan.length < 64 ? 2 : 12),
       .run = [&] { scan_by_columns(problem); }},
      {.name = "cpu/scan/rows", .run = [&] { scan_by_rows(problem); }},
  });
}

}  // namespace thops::cpu::THOPS_ISA
