#include "core/tuning/routing.h"
#include "cpu/layout/strategies.h"
#include "cpu/primitives/copy_bytes.h"
#include "cpu/primitives/register_transpose.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A tile pays per row, and a box per element.
constexpr int64_t kMinSide = 16;

bool try_channels([[maybe_unused]] const PermuteProblem& problem) {
#ifdef THOPS_HAS_BYTE_SHUFFLE
  if (const auto view = view_as_channels(problem, kVectorBytes)) {
    permute_by_channels(problem, *view);
    return true;
  }
#endif
  return false;
}

bool try_tiles(const PermuteProblem& problem) {
  const auto view = view_as_matrices(problem);
  if (!view || lesser(view->x.count(), view->y.count()) < kMinSide) return false;
  permute_by_tiles(problem, *view);
  return true;
}

}  // namespace

bool starts_on_cache_lines(const PermuteProblem& problem, int64_t row_bytes) {
  int64_t bits = reinterpret_cast<intptr_t>(problem.output) | row_bytes;
  for (const BatchDim& dim : problem.plan.used_dims()) {
    if (dim.output_stride >= row_bytes) bits |= dim.output_stride;
  }
  return bits % kCacheLineBytes == 0;
}

void permute(const PermuteProblem& problem) {
  route({
      {.name = "cpu/permute/channels", .run = [&] { return try_channels(problem); }},
      {.name = "cpu/permute/tiles", .run = [&] { return try_tiles(problem); }},
      {.name = "cpu/permute/boxes", .run = [&] { permute_by_boxes(problem); }},
  });
}

}  // namespace thops::cpu::THOPS_ISA
