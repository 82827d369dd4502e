#include "core/tuning/routing.h"
#include "cuda/layout/strategies.h"
#include "cuda/runtime/check.h"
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

bool try_channels(Context& context, const PermuteProblem& problem) {
  const auto view = view_as_channels(problem, kMinPlaneBytes);
  if (!view || !view->is_aligned) return false;
  permute_by_channels(context, problem, *view);
  return true;
}

bool try_tiles(Context& context, const PermuteProblem& problem) {
  const auto view = view_as_matrices(problem);
  if (!view || !fills_tiles(*view, problem.plan.run_bytes)) return false;
  permute_by_tiles(context, problem, *view);
  return true;
}

}  // namespace

void permute(Context& context, const PermuteProblem& problem) {
  const CopyPlan& plan = problem.plan;
  const auto copy = [&] {
    check(cudaMemcpyAsync(problem.output, problem.input, plan.bytes, cudaMemcpyDeviceToDevice,
                          context.stream));
  };
  route({
      Strategy{.name = "cuda/permute/copy", .fits = plan.rank == 0, .pays = true, .run = copy},
      Strategy{.name = "cuda/permute/rows",
               .fits = plan.bytes / 16 <= INT32_MAX && aligned_width(problem) == 16,
               .pays = plan.run_bytes >= kMinRowBytes,
               .run = [&] { permute_by_rows(context, problem); }},
      Strategy{.name = "cuda/permute/channels",
               .fits = true,
               .pays = true,
               .run = [&] { return try_channels(context, problem); }},
      Strategy{.name = "cuda/permute/tiles",
               .fits = true,
               .pays = true,
               .run = [&] { return try_tiles(context, problem); }},
      Strategy{.name = "cuda/permute/boxes",
               .fits = true,
               .pays = true,
               .run = [&] { permute_by_boxes(context, problem); }},
  });
}

}  // namespace thops::cuda
