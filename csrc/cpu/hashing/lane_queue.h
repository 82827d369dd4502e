#pragma once

#include "core/hashing/blake3.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {

// Collects chunks of one length, or pairs of nodes, and hashes them a vector at a time.
class LaneQueue {
 public:
  static constexpr int kWidth = kLanes<uint32_t>;

  struct Job {
    const blake3_tree::Mode& mode;
    int bytes;  // of each source
    bool is_parent;
    int64_t root_length;   // the bytes to write if each source is a root, else 0
    const std::byte* end;  // of the memory that may be read
  };

  explicit LaneQueue(const Job& job) : job_(job) {}

  struct Item {
    const std::byte* source;
    std::byte* target;
    int64_t counter;
  };

  struct Steps {
    int64_t count;
    int64_t source;
    int64_t target;
    int64_t counter;
  };

  // Hashes a grid of items, so that no lane is left empty before the end.
  void hash(Item first, Steps rows, Steps columns);

 private:
  using Word = Vector<uint32_t>;

  void push(Item first, Steps steps);
  void flush();

  void load_short_block(int offset, int bytes, Word (&message)[16]) const;
  void write_long_roots(const blake3_tree::Block<Word>& given) const;

  Job job_;
  ptrdiff_t count_ = 0;
  const std::byte* sources_[kWidth];
  std::byte* targets_[kWidth];
  uint32_t counters_low_[kWidth] = {};
  uint32_t counters_high_[kWidth] = {};
};

}  // namespace thops::cpu::THOPS_ISA
