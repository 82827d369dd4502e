#include "cuda/selection/digit_search.cuh"
#include "cuda/selection/strategies.h"

namespace thops::cuda {
namespace {

template <class Key, bool Interpolates>
struct TargetGoal {
  static constexpr bool kWantsAbove = Interpolates;

  SelectTask<Key> task;
  int64_t first_target;

  __device__ Target target(uint32_t number, uint32_t largest_keys) const {
    return task.target(first_target + number, task.counts_nans() ? largest_keys : 0);
  }

  __device__ uint32_t rank(uint32_t number, uint32_t largest_keys) const {
    return target(number, largest_keys).rank;
  }

  __device__ void arrive(uint32_t slice, uint32_t number, const DigitSearch<Key>& search,
                         Sighting<Key> row) const {
    const Target wanted = target(number, search.nans);
    const Found<Key> found{row.low, row.first};
    const bool steps_up = wanted.weight > 0 && search.rank + 1 == row.count;
    task.write(task.input.plan.locate(slice), first_target + number, wanted, found,
               steps_up ? row.above : found);
  }
};

}  // namespace

template <class Key>
void select_by_passes(Context& context, const SelectTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  // As many targets at a time as keep the bins within a quarter of the input's size.
  const int64_t affordable = plan.length * sizeof(Key) / 4 / DigitSearches<Key>::kZeroedBytes;
  const int64_t batches = ceil_div(task.targets(), greater<int64_t>(affordable, 1));
  const int64_t batch = ceil_div(task.targets(), batches);
  const DigitSearches<Key> searches(context, plan, batch);
  for (int64_t next = 0; next < task.targets(); next += batch) {
    // The last batch may overlap the one before, and then writes some results again.
    const int64_t first = lesser(next, task.targets() - batch);
    if (task.rule == RankRule::Quantiles) {
      searches.run(context, task.input, TargetGoal<Key, true>{task, first});
    } else {
      searches.run(context, task.input, TargetGoal<Key, false>{task, first});
    }
  }
}

#define THOPS_INSTANTIATE(Key) template void select_by_passes(Context&, const SelectTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
