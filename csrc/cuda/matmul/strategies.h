#pragma once

#include "core/matmul/problem.h"
#include "cuda/runtime/context.h"

namespace thops::cuda {

// The inner dim, cut into parts that different blocks take.
class ProductParts {
 public:
  // `leaves_each` is a power of two, unless it takes in all of them.
  ProductParts(Context& context, const MatmulProblem& problem, int64_t leaves_each);

  // Adds the parts, once they have all been stored in `sums`.
  void merge(Context& context, const MatmulProblem& problem) const;

  int64_t leaves_each;
  int64_t count;
  ProductSums sums;
};

inline constexpr int kMostStreamedRows = 8;

void multiply_by_elements(Context& context, const MatmulProblem& problem);
void multiply_by_streams(Context& context, const MatmulProblem& problem);
void multiply_by_tiles(Context& context, const MatmulProblem& problem);

}  // namespace thops::cuda
