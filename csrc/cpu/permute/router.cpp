#include "cpu/permute/strategies.h"
#include "cpu/simd.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A tile pays per row, and a box per element.
constexpr int64_t kMinSide = 4;
constexpr int64_t kMinMatrixElements = 256;

bool fills_tiles(const MatrixView& view) {
  return lesser(view.x.count(), view.y.count()) >= kMinSide &&
         view.x.count() * view.y.count() >= kMinMatrixElements;
}

}  // namespace

void permute(const PermuteProblem& problem) {
#ifdef __AVX2__
  if (const auto view = view_as_channels(problem, kVectorBytes)) {
    return permute_by_channels(problem, *view);
  }
#endif
  if (const auto view = view_as_matrices(problem); view && fills_tiles(*view)) {
    return permute_by_tiles(problem, *view);
  }
  permute_by_boxes(problem);
}

}  // namespace thops::cpu::THOPS_ISA
