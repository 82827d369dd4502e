#include "core/tuning/routing.h"
#include "cpu/runtime/kernels.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {

void sort(const SortProblem& problem) {
  const int64_t length = problem.input.plan.length;
  route({
      {.name = "cpu/sort/ranks",
       .fits = fits_ranks(problem),
       .run = [&] { sort_by_ranks(problem); }},
      {.name = "cpu/sort/rows",
       .pays = length < 1 << 16,
       .run = [&] { sort_by_rows(problem, /*splits=*/false); }},
      {.name = "cpu/sort/buckets", .run = [&] { sort_by_rows(problem, /*splits=*/true); }},
  });
}

void find_distinct(const UniqueProblem& problem) {
  route({
      {.name = "cpu/find_distinct/hashing", .run = [&] { return unique_by_hashing(problem); }},
      {.name = "cpu/find_distinct/sorting", .run = [&] { unique_by_sorting(problem); }},
  });
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    for (int64_t rank = *problem.found; problem.pads && rank < problem.capacity; ++rank)
      problem.pad<Key>(rank, *problem.found);
  });
}

void join_keys(const JoinProblem& problem) {
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    const KeyCodec<Key> codec(problem.dtype);
    parallel_for(problem.rows * problem.words_per_row(), 1 << 13, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) problem.join(codec, index);
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
