#pragma once

#include <vector>

#include "core/selection/topk.h"
#include "cpu/primitives/slices/panel.h"
#include "cpu/selection/row_selector.h"
#include "cpu/selection/topk_writer.h"

namespace thops::cpu::THOPS_ISA {

// The elements of a slice, or of a part of one, that may be among its k smallest keys. A bound on
// the k-th falls as the slice goes by, so that nearly every element costs one comparison. Threads
// fill neighbouring ones, hence the alignment.
template <class Key>
class alignas(kCacheLineBytes) Candidates {
 public:
  // What a thread needs to work on any of them.
  struct Tools {
    const TopKTask<Key>& task;
    RowSelector<Key> selector;
    RowSorter<Key> sorter;
    TopKWriter<Key> writer;

    explicit Tools(const TopKTask<Key>& task)
        : task(task), selector(task.input.codec), writer(task) {}
  };

  // Starts a slice. Keys above `guess` are passed over, so fewer than k may be found.
  void reset(Key guess = kMaxKey<Key>) {
    count_ = within_bound_ = 0;
    bound_ = guess;
    is_bound_falling_ = guess == kMaxKey<Key>;
  }

  // Growing to so many would copy them, and touch twice the memory.
  void expect(int64_t count);

  int64_t count() const { return count_; }

  // Stretches, and then the candidates of other parts, must come in order of position.
  void add(Stretch<Key> stretch, Tools& tools);
  void append(const Candidates& later);

  void write(SliceOffsets at, Tools& tools);

 private:
  void make_room(int64_t more);
  bool lower_bound_for(Stretch<Key> piece, Tools& tools);
  int64_t sift(Stretch<Key> block, const TopKTask<Key>& task);
  void keep_best(Tools& tools);

  std::vector<Key> keys_;  // only the first count_ are in use
  std::vector<uint32_t> positions_;
  int64_t count_ = 0;
  Key bound_ = kMaxKey<Key>;
  int64_t within_bound_ = 0;  // once k are, later copies of the bound lose their ties
  bool is_bound_falling_ = true;
};

}  // namespace thops::cpu::THOPS_ISA
