#include "cpu/mode/count_table.h"
#include "cpu/mode/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class HashCounter {
 public:
  explicit HashCounter(const ModeTask<Key>& task) : task_(task), table_(task) {}

  Tally<Key> best_of(const Row<Key>& row) {
    return table_.best_of(row.length, row.length, [&](auto add) {
      for_each_key_batch(task_.input.codec, row.bits, 0, row.length, add);
    });
  }

 private:
  const ModeTask<Key>& task_;
  CountTable<Key> table_;
};

}  // namespace

template <class Key>
void mode_by_hashing(const ModeTask<Key>& task) {
  mode_of_rows<HashCounter<Key>>(task);
}

#define THOPS_INSTANTIATE(Key) template void mode_by_hashing(const ModeTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
