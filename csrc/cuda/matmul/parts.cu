#include "cuda/matmul/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

template <class Value>
__global__ void merge_some_parts(const Value* parts, int64_t count, int64_t results,
                                 ProductSums merged) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t group = quotient(index, results);
  const int64_t first = group * kMergedAtOnce;
  if (first >= count) return;
  merged.store(index,
               merge_parts(parts + index + (first - group) * results, results, count - first));
}

ProductSums room_for(Context& context, const MatmulProblem& problem, int64_t parts) {
  if (parts == 1) return {problem.result, problem.dtype};
  const DType dtype = problem.sum_dtype();
  return {context.scratch<char>(parts * problem.results() * width_of(dtype)), dtype};
}

}  // namespace

ProductParts::ProductParts(Context& context, const MatmulProblem& problem, int64_t leaves_each)
    : leaves_each(leaves_each),
      count(ceil_div(problem.leaves(), leaves_each)),
      sums(room_for(context, problem, count)) {}

void ProductParts::merge(Context& context, const MatmulProblem& problem) const {
  ProductSums parts = sums;
  for (int64_t left = count; left > 1;) {
    const int64_t groups = ceil_div(left, kMergedAtOnce);
    const ProductSums merged = room_for(context, problem, groups);
    const auto run = [&](const auto* first, auto kernel) {
      launch(context, kernel, Grid{ceil_div(groups * problem.results(), kThreads), kThreads}, first,
             left, problem.results(), merged);
    };
    if (parts.dtype == DType::Float64) {
      run(static_cast<const double*>(parts.data), merge_some_parts<double>);
    } else {
      run(static_cast<const float*>(parts.data), merge_some_parts<float>);
    }
    parts = merged;
    left = groups;
  }
}

}  // namespace thops::cuda
