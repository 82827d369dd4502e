#include "core/tuning/routing.h"
#include "cpu/runtime/kernels.h"
#include "cpu/scans/strategies.h"

namespace thops::cpu::THOPS_ISA {

void scan(const ScanProblem& problem) {
  const SlicePlan& plan = problem.input.plan;
  // Sums of doubles gain nothing from lanes.
  const bool adds_floats = problem.kind == ScanKind::Sum && problem.output_dtype != DType::Float64;
  const bool is_total = adds_floats || problem.kind == ScanKind::Product;
  route({
      {.name = "cpu/scan/columns",
       .fits = has_dense_columns(plan),
       .pays = plan.batch[0].size >= (plan.length < 64 ? 2 : 12),
       .run = [&] { scan_by_columns(problem); }},
      {.name = "cpu/scan/lanes",
       .fits = is_total && is_floating(problem.input.dtype) && plan.has_dense_input_rows() &&
               plan.has_dense_output_rows() && plan.length <= kLongestScannedInLane,
       .pays = plan.slices >= 16 && (plan.length >= 6 || !adds_floats),
       .run = [&] { return scan_by_lanes(problem); }},
      {.name = "cpu/scan/rows", .run = [&] { scan_by_rows(problem); }},
  });
}

}  // namespace thops::cpu::THOPS_ISA
