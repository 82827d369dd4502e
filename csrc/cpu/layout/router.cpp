#include "cpu/layout/strategies.h"
#include "cpu/primitives/copy_bytes.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A tile pays per row, and a box per element.
constexpr int64_t kMinSide = 16;

}  // namespace

bool starts_on_cache_lines(const PermuteProblem& problem, int64_t row_bytes) {
  int64_t bits = reinterpret_cast<intptr_t>(problem.output) | row_bytes;
  for (const BatchDim& dim : problem.plan.used_dims()) {
    if (dim.output_stride >= row_bytes) bits |= dim.output_stride;
  }
  return bits % kCacheLineBytes == 0;
}

void permute(const PermuteProblem& problem) {
#ifdef __AVX2__
  if (const auto view = view_as_channels(problem, kVectorBytes)) {
    return permute_by_channels(problem, *view);
  }
#endif
  if (const auto view = view_as_matrices(problem);
      view && lesser(view->x.count(), view->y.count()) >= kMinSide) {
    return permute_by_tiles(problem, *view);
  }
  permute_by_boxes(problem);
}

}  // namespace thops::cpu::THOPS_ISA
