#include "core/tuning/routing.h"
#include "cpu/matmul/strategies.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {

void matmul(const MatmulProblem& problem) {
  route({
      {.name = "cpu/matmul/dots",
       .pays = problem.left.lines * problem.right.lines <= 2 && problem.leaves() >= 16,
       .run = [&] { multiply_by_dots(problem); }},
      {.name = "cpu/matmul/streams",
       .pays = problem.left.lines <= kMostStreamedRows,
       .run = [&] { multiply_by_streams(problem); }},
      {.name = "cpu/matmul/tiles", .run = [&] { multiply_by_tiles(problem); }},
  });
}

}  // namespace thops::cpu::THOPS_ISA
