#include "core/tuning/routing.h"
#include "cpu/primitives/row_sorter.h"
#include "cpu/primitives/word_sort.h"
#include "cpu/runtime/kernels.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {

void sort(const SortProblem& problem) {
  const SlicePlan& plan = problem.input.plan;
  const int64_t width = width_of(problem.input.dtype);
  // Narrow keys take a radix sort only one or two passes.
  const int64_t longest_whole =
      width > 2 ? kLongestForNetwork : (plan.slices >= available_threads() ? 1 << 18 : 1 << 16);
  const auto run = [&](auto sort_dense) {
    const bool is_dense = plan.has_dense_input_rows() && plan.has_dense_output_rows();
    is_dense ? sort_dense(problem) : sort_through_tiles(problem, sort_dense);
  };
  route({
      {.name = "cpu/sort/columns",
       .fits = plan.length <= kLongestSortedColumn,
       .pays = plan.output_step > 1 && plan.length * width <= 4 * kVectorBytes &&
               2 * plan.slices * width >= kVectorBytes,
       .run = [&] { sort_by_columns(problem); }},
      {.name = "cpu/sort/lanes",
       .fits = plan.length <= kLongestInLane,
       .pays = 2 * plan.slices >= kLanes<int32_t> || plan.length <= kLanes<int32_t>,
       .run = [&] { run(sort_by_lanes); }},
      {.name = "cpu/sort/rows",
       .pays = plan.length <= longest_whole,
       .run = [&] { run(sort_by_rows); }},
      {.name = "cpu/sort/buckets", .run = [&] { run(sort_by_buckets); }},
  });
}

void find_distinct(const UniqueProblem& problem) {
  route({
      {.name = "cpu/find_distinct/counting", .run = [&] { return unique_by_counting(problem); }},
      {.name = "cpu/find_distinct/hashing", .run = [&] { return unique_by_hashing(problem); }},
      {.name = "cpu/find_distinct/sorting", .run = [&] { unique_by_sorting(problem); }},
  });
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    for (int64_t rank = *problem.found; problem.pads && rank < problem.capacity; ++rank)
      problem.pad<Key>(rank, *problem.found);
  });
}

void join_keys(const JoinProblem& problem) {
  route({
      {.name = "cpu/join_keys/packing",
       .fits = problem.columns <= kMostPackedColumns,
       .run = [&] { return join_by_packing(problem); }},
      {.name = "cpu/join_keys/splitting", .run = [&] { join_by_splitting(problem); }},
  });
}

}  // namespace thops::cpu::THOPS_ISA
