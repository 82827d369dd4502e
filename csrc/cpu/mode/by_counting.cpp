#include "cpu/mode/strategies.h"
#include "cpu/primitives/slices/key_counts.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class DirectCounter {
 public:
  explicit DirectCounter(const ModeTask<Key>& task) : task_(task) {}

  Tally<Key> best_of(const Row<Key>& row) {
    uint32_t* totals = counts_.of(task_.input.codec, row);
    if (task_.ignore_nan) totals[kKeys - 1] = 0;
    uint32_t most = 0;
    for (int64_t i = 0; i < kKeys; ++i) most = greater(most, totals[i]);
    if (most == 0) return {};
    int64_t ordinal = 0;
    while (!any_lane(load(totals + ordinal) == most)) ordinal += kLanes<uint32_t>;
    while (totals[ordinal] != most) ++ordinal;
    return {most, key_at_ordinal<Key>(ordinal)};
  }

 private:
  static constexpr int64_t kKeys = KeyCounts<Key>::kKeys;

  const ModeTask<Key>& task_;
  KeyCounts<Key> counts_;
};

}  // namespace

template <class Key>
void mode_by_counting(const ModeTask<Key>& task) {
  mode_of_rows<DirectCounter<Key>>(task);
}

template void mode_by_counting(const ModeTask<int8_t>&);
template void mode_by_counting(const ModeTask<int16_t>&);

}  // namespace thops::cpu::THOPS_ISA
