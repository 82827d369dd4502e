#include "core/tuning/routing.h"
#include "cuda/matmul/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {

void matmul(Context& context, const MatmulProblem& problem) {
  const int64_t rows = problem.left.lines;
  const int64_t columns = problem.right.lines;
  const bool is_narrow = rows <= kMostStreamedRows;
  route({
      // The others would spend most of their work on padding.
      Strategy{.name = "cuda/matmul/elements",
               .fits = true,
               .pays = rows * columns <= 4 || (is_narrow && problem.inner < 16) ||
                       (columns <= 16 && rows <= 16 && problem.inner <= 16),
               .run = [&] { multiply_by_elements(context, problem); }},
      Strategy{.name = "cuda/matmul/streams",
               .fits = true,
               .pays = is_narrow || (rows <= 32 && columns <= 32),
               .run = [&] { multiply_by_streams(context, problem); }},
      Strategy{.name = "cuda/matmul/tiles",
               .fits = true,
               .pays = true,
               .run = [&] { multiply_by_tiles(context, problem); }},
  });
}

}  // namespace thops::cuda
