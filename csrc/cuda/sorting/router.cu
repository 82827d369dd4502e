#include "core/tuning/routing.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

template <class Key>
__global__ void __launch_bounds__(kThreads)
    pad_distinct(const __grid_constant__ UniqueProblem problem) {
  const int64_t rank = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (rank >= *problem.found && rank < problem.capacity) problem.pad<Key>(rank, *problem.found);
}

// Waiting for the flag takes less time than the sort's many kernels take to do nothing.
bool may_be_set(const Context& context, const uint32_t* flag) {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(context.stream, &capture));
  if (capture != cudaStreamCaptureStatusNone) return true;
  uint32_t value = 0;
  check(cudaMemcpyAsync(&value, flag, sizeof value, cudaMemcpyDeviceToHost, context.stream));
  check(cudaStreamSynchronize(context.stream));
  return value != 0;
}

}  // namespace

void sort(Context& context, const SortProblem& problem) {
  const int64_t length = problem.input.plan.length;
  const bool is_wide = width_of(problem.input.dtype) >= 4;
  route({
      Strategy{.name = "cuda/sort/warps",
               .fits = length <= kLongestInWarp,
               .pays = true,
               .run = [&] { sort_by_warps(context, problem); }},
      Strategy{.name = "cuda/sort/blocks",
               .fits = !is_wide,
               .pays = true,
               .run = [&] { return sort_by_blocks(context, problem); }},
      Strategy{.name = "cuda/sort/spreading",
               .fits = is_wide,
               .pays = true,
               .run = [&] { return sort_by_spreading(context, problem); }},
      Strategy{.name = "cuda/sort/buckets",
               .fits = is_wide && length > kLongestInWarp,
               .pays = width_of(problem.input.dtype) == 8 || length <= 1 << 21,
               .run = [&] { return sort_by_buckets(context, problem); }},
      Strategy{.name = "cuda/sort/passes",
               .fits = true,
               .pays = true,
               .run = [&] { sort_by_passes(context, problem); }},
  });
}

void find_distinct(Context& context, const UniqueProblem& problem) {
  const auto by_hashing = [&] {
    UniqueProblem rest = problem;
    rest.only_if = unique_by_hashing(context, problem);
    if (width_of(problem.dtype) > 1 && (!problem.may_wait || may_be_set(context, rest.only_if)))
      unique_by_sorting(context, rest);
  };
  route({
      Strategy{.name = "cuda/find_distinct/hashing",
               .fits = true,
               .pays = problem.length > 1 << 17 || width_of(problem.dtype) == 1,
               .run = by_hashing},
      Strategy{.name = "cuda/find_distinct/sorting",
               .fits = true,
               .pays = true,
               .run = [&] { unique_by_sorting(context, problem); }},
  });
  if (!problem.pads || problem.capacity == 0) return;
  with_key_type(problem.dtype, [&](auto key) {
    launch(context, pad_distinct<decltype(key)>, {ceil_div(problem.capacity, kThreads), kThreads},
           problem);
  });
}

}  // namespace thops::cuda
