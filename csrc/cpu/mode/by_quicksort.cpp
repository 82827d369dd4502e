#include "cpu/mode/run_finder.h"
#include "cpu/mode/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class SortingCounter {
 public:
  explicit SortingCounter(const ModeTask<Key>& task)
      : task_(task), room_(room_to_partition(task.input.plan.length)), keys_(2 * room_) {}

  Tally<Key> best_of(const Row<Key>& row) {
    encode_wide(task_.input.codec, row.bits, row.length, keys_.data());
    Tally<Wide> best;
    find_longest_run(keys_.data(), keys_.data() + room_, row.length, ignored_key(task_), best);
    return narrowed<Key>(best);
  }

 private:
  using Wide = WideKey<Key>;

  const ModeTask<Key>& task_;
  int64_t room_;
  Buffer<Wide> keys_;  // and then as many spare ones
};

}  // namespace

template <class Key>
void mode_by_quicksort(const ModeTask<Key>& task) {
  mode_of_rows<SortingCounter<Key>>(task);
}

#define THOPS_INSTANTIATE(Key) template void mode_by_quicksort(const ModeTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
