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

template <class Key>
__global__ void __launch_bounds__(kThreads)
    join_words(const __grid_constant__ JoinProblem problem, KeyCodec<Key> codec) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index < problem.rows * problem.words_per_row()) problem.join(codec, index);
}

}  // namespace

void sort(Context& context, const SortProblem& problem) {
  route({
      Strategy{.name = "cuda/sort/warps",
               .fits = problem.input.plan.length <= kLongestInWarp,
               .pays = true,
               .run = [&] { sort_by_warps(context, problem); }},
      Strategy{.name = "cuda/sort/blocks",
               .fits = true,
               .pays = true,
               .run = [&] { return sort_by_blocks(context, problem); }},
      Strategy{.name = "cuda/sort/passes",
               .fits = true,
               .pays = true,
               .run = [&] { sort_by_passes(context, problem, nullptr); }},
  });
}

void find_distinct(Context& context, const UniqueProblem& problem) {
  const auto by_hashing = [&] {
    const uint32_t* has_overflowed = unique_by_hashing(context, problem);
    if (width_of(problem.dtype) > 1) unique_by_sorting(context, problem, has_overflowed);
  };
  route({
      Strategy{.name = "cuda/find_distinct/hashing",
               .fits = true,
               .pays = problem.length > 1 << 17 || width_of(problem.dtype) == 1,
               .run = by_hashing},
      Strategy{.name = "cuda/find_distinct/sorting",
               .fits = true,
               .pays = true,
               .run = [&] { unique_by_sorting(context, problem, nullptr); }},
  });
  if (!problem.pads || problem.capacity == 0) return;
  with_key_type(problem.dtype, [&](auto key) {
    launch(context, pad_distinct<decltype(key)>, {ceil_div(problem.capacity, kThreads), kThreads},
           problem);
  });
}

void join_keys(Context& context, const JoinProblem& problem) {
  with_key_type(problem.dtype, [&](auto key) {
    using Key = decltype(key);
    launch(context, join_words<Key>,
           {ceil_div(problem.rows * problem.words_per_row(), kThreads), kThreads}, problem,
           KeyCodec<Key>(problem.dtype));
  });
}

}  // namespace thops::cuda
