#include <atomic>

#include "core/filters/gaussian.h"
#include "core/filters/linear_passes.h"
#include "cuda/filters/pixels.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

struct Parcel {
  uint32_t words[1000];  // a kernel's arguments may take 4 KiB
};

__global__ void unpack(const __grid_constant__ Parcel parcel, uint32_t* target) {
  target[threadIdx.x] = parcel.words[threadIdx.x];
}

// As kernel arguments: a copy from pageable memory would synchronise, and a graph would replay it
// from memory that is gone.
const void* upload(Context& context, const void* memory, int64_t bytes) {
  auto* uploaded = context.scratch<uint32_t>(bytes / 4);
  Parcel parcel;
  for (int64_t done = 0; done < bytes; done += sizeof parcel) {
    const int count = lesser<int64_t>(bytes - done, sizeof parcel);
    memcpy(&parcel, static_cast<const std::byte*>(memory) + done, count);
    launch(context, unpack, {1, count / 4}, parcel, uploaded + done / 4);
  }
  return uploaded;
}

__global__ void weigh_taps(const __grid_constant__ GaussianProblem problem, double* heights) {
  for (int tap = threadIdx.x; tap < problem.size; tap += blockDim.x)
    heights[tap] = problem.height(tap);
  __syncthreads();
  if (threadIdx.x == 0) problem.write_weights(heights);
}

}  // namespace

void gaussian_weights(Context& context, const GaussianProblem& problem) {
  launch(context, weigh_taps, {1, 128}, problem, context.scratch<double>(problem.size));
}

void linear_filter(Context& context, const LinearProblem& given) {
  LinearProblem problem = given;
  for (LinearProblem::Weights& weights : problem.weights) {
    if (!problem.weights_are_on_host || weights.memory == nullptr) continue;
    weights.memory =
        upload(context, weights.memory, weights.count * (problem.works_in_double ? 8 : 4));
  }
  if (problem.hazards.kind != Hazards::Kind::None) {
    static std::atomic<uint32_t> tickets = process_salt();
    problem.hazards.met = context.scratch<int>(1);
    problem.hazards.ticket = static_cast<int>(tickets++);
  }
  with_work_type(problem.works_in_double, [&](auto type) {
    using Work = decltype(type);
    run_linear_filter<Work>(
        problem,
        [&](const LinearProblem& part) {
          if (part.is_dense) return dense_by_tiles(context, part);
          return separable_by_warps(context, part) || separable_by_tiles(context, part);
        },
        [&](const auto& functor, const PixelSet& pixels, const int* only_if) {
          for_each_pixel(context, functor, pixels, only_if, problem.hazards.ticket);
        },
        [&] { return context.scratch<Work>(problem.stencil.pixels()); });
  });
}

}  // namespace thops::cuda
