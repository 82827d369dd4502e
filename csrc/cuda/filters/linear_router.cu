#include <atomic>
#include <bit>

#include "core/filters/gaussian.h"
#include "core/filters/linear_passes.h"
#include "core/tuning/gpu_limits.h"
#include "core/tuning/routing.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/filters/sweep.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/upload.h"

namespace thops::cuda {
namespace {

constexpr int kMaxFusedPlanes = 7;

__global__ void weigh_taps(const __grid_constant__ GaussianProblem all, double* all_heights) {
  const GaussianProblem problem = all.of_sample(blockIdx.x);
  double* heights = all_heights + int64_t{blockIdx.x} * problem.size;
  for (int tap = threadIdx.x; tap < problem.size; tap += blockDim.x)
    heights[tap] = problem.height(tap);
  __syncthreads();
  if (threadIdx.x == 0) problem.write_weights(heights);
}

CudaSeparableTuning tuning_for(const LinearProblem& pass, bool is_wide) {
  const int bytes = pass.works_in_double ? 8 : width_of(pass.dtype);
  return pass.tuning->get<CudaSeparableTuning>(
      bytes, pass.stencil.pixels() * bytes,
      is_wide ? Tunable::CudaWideSeparable : Tunable::CudaSeparable);
}

// Of a long box: too few to keep the GPU busy with a thread for each.
bool has_few_lines(const Context& context, const LinearProblem& problem) {
  const int64_t lines = problem.stencil.pixels() / problem.stencil.axes[problem.long_axis()].size;
  return lines < resident_threads(context) / 16;
}

template <class Work>
bool route_pass(Context& context, const LinearProblem& pass, AxisSet unweighted,
                SweepQueue& queue) {
  const Axis(&axes)[kAxes] = pass.stencil.axes;
  const CudaSeparableTuning tuned = tuning_for(
      pass, greater(axes[kX].window, axes[kY].window) > CudaSeparableTuning::kMaxNarrowWindow);
  // The entries for wide windows always have a tile.
  const CudaSeparableTuning tiled = tuned.tile != 0 ? tuned : tuning_for(pass, /*is_wide=*/true);
  const bool has_chains = !pass.is_dense && !pass.has_long_box();
  const bool is_one_sweep = has_chains && fuses_planes(context, pass.stencil);
  const bool is_separable = !pass.is_dense || std::has_single_bit(windowed_axes(pass.stencil));
  const int64_t taps = axes[kZ].window + axes[kY].window + axes[kX].window;
  // Where a sweep declines several axes, it is faster at each of them than a tile is at all.
  const bool sweeps = is_worth_generating(pass.stencil.pixels(), 20 + taps);
  // Other kernels start at once, so the earlier passes must have too.
  const auto flushed = [&]() -> Context& {
    queue.flush();
    return context;
  };
  return route({
      Strategy{.name = "cuda/linear_filter/dense_tiles",
               .fits = pass.is_dense,
               .pays = !is_separable || !sweeps,
               .run = [&] { return dense_by_tiles(flushed(), pass); }},
      Strategy{.name = "cuda/linear_filter/strips",
               .fits = is_one_sweep && tuned.tile == 0,
               .pays = !sweeps || (axes[kX].window == 3 && pass.summed == 0),
               .run = [&] { return separable_by_strips(flushed(), pass, tuned); }},
      Strategy{.name = "cuda/linear_filter/sweep",
               .fits = is_separable,
               .pays = sweeps,
               .run = [&] { return separable_by_sweep(context, pass, unweighted, queue); }},
      Strategy{.name = "cuda/linear_filter/separable_tiles",
               .fits = is_one_sweep,
               .pays = !sweeps || has_one_sum(pass),
               .run = [&] { return separable_by_tiles(flushed(), pass, tiled); }},
      Strategy{.name = "cuda/linear_filter/long_box",
               .fits = has_one_sum(pass) && pass.has_long_box(),
               .pays = true,
               .run = [&] { long_box_by_levels(flushed(), pass); }},
      Strategy{.name = "cuda/linear_filter/pixels",
               .fits = has_one_sum(pass) && !pass.has_long_box(),
               .pays = true,
               .run = [&] { for_each_pixel(flushed(), CorrelatePixel<Work>{pass}); }},
  });
}

}  // namespace

bool fuses_planes(const Context& context, const Stencil& stencil) {
  const int planes = stencil.axes[kZ].window;
  const int64_t most = gpu_limits(context.device.architecture).max_pixels_to_fuse_planes;
  return planes == 1 || (planes <= kMaxFusedPlanes && stencil.pixels() <= most);
}

void gaussian_weights(Context& context, const GaussianProblem& problem) {
  launch(context, weigh_taps, {problem.samples, 128}, problem,
         context.scratch<double>(problem.samples * problem.size));
}

void linear_filter(Context& context, const LinearProblem& given) {
  if (route({Strategy{.name = "cuda/linear_filter/mean_sweeps",
                      .fits = is_mean_of_integers(given),
                      .pays = is_worth_generating(given.stencil.pixels(), 40),
                      .run = [&] { return mean_by_sweeps(context, given); }}})) {
    return;
  }
  AxisSet unweighted = 0;
  for (int axis = 0; axis < kAxes && !given.is_dense; ++axis)
    unweighted |= given.long_box != 0 || has_only_ones(given, axis) ? 1U << axis : 0;
  LinearProblem problem = given;
  for (LinearProblem::Weights& weights : problem.weights) {
    if (!problem.weights_are_on_host || weights.memory == nullptr || problem.long_box != 0)
      continue;
    weights.memory =
        upload_bytes(context, weights.memory, weights.count * (problem.works_in_double ? 8 : 4));
  }
  if (problem.hazards.kind != Hazards::Kind::None) {
    static std::atomic<uint32_t> tickets = process_salt();
    problem.hazards.met = context.scratch<int>(1);
    problem.hazards.ticket = static_cast<int>(tickets++);
  }
  with_work_type(problem.works_in_double, [&](auto type) {
    using Work = decltype(type);
    const auto on_pixels = [&](const auto& functor, const PixelSet& pixels, const int* only_if) {
      for_each_pixel(context, functor, pixels, only_if, problem.hazards.ticket);
    };
    SweepQueue queue(context);
    const auto run_pass = [&](const LinearProblem& pass) {
      const bool is_taken = route_pass<Work>(context, pass, unweighted, queue);
      if (is_taken && pass.output == problem.output) queue.flush();
      return is_taken;
    };
    run_linear_filter<Work>(problem, run_pass, on_pixels,
                            [&] { return context.scratch<Work>(problem.stencil.pixels()); });
    if (!needs_border_folded(problem)) return;
    route({
        Strategy{.name = "cuda/fold_border/lines",
                 .fits = problem.has_long_box(),
                 .pays = has_few_lines(context, problem),
                 .run = [&] { return border_by_lines(context, problem); }},
        Strategy{.name = "cuda/fold_border/edges",
                 .fits = !problem.has_long_box(),
                 .pays = true,
                 .run = [&] { return border_by_edges(context, problem); }},
        Strategy{.name = "cuda/fold_border/pixels",
                 .fits = true,
                 .pays = true,
                 .run = [&] { fold_border<Work>(problem, on_pixels); }},
    });
  });
}

}  // namespace thops::cuda
