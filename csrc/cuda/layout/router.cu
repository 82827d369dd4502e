#include "cuda/layout/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

// Shorter rows use only part of what the memory fetches, unless a box brings their neighbours
// along.
constexpr int64_t kMinRowBytes = 128;
constexpr int64_t kMinPlaneBytes = 1024;
constexpr int64_t kMinSideBytes = 32;
constexpr int64_t kMinMatrixBytes = 2048;

bool fills_tiles(const MatrixView& view, int64_t element_bytes) {
  const int64_t x = view.x.count();
  const int64_t y = view.y.count();
  return view.access_bytes >= greater<int64_t>(element_bytes, 4) &&
         lesser(x, y) * element_bytes >= kMinSideBytes && x * y * element_bytes >= kMinMatrixBytes;
}

}  // namespace

void permute(Context& context, const PermuteProblem& problem) {
  const CopyPlan& plan = problem.plan;
  if (plan.rank == 0) {
    return check(cudaMemcpyAsync(problem.output, problem.input, plan.bytes,
                                 cudaMemcpyDeviceToDevice, context.stream));
  }
  if (plan.run_bytes >= kMinRowBytes && plan.bytes / 16 <= INT32_MAX &&
      aligned_width(problem) == 16) {
    return permute_by_rows(context, problem);
  }
  if (const auto view = view_as_channels(problem, kMinPlaneBytes); view && view->is_aligned) {
    return permute_by_channels(context, problem, *view);
  }
  if (const auto view = view_as_matrices(problem); view && fills_tiles(*view, plan.run_bytes)) {
    return permute_by_tiles(context, problem, *view);
  }
  permute_by_boxes(context, problem);
}

}  // namespace thops::cuda
