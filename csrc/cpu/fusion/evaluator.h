#pragma once

#include "cpu/fusion/routines.h"
#include "cpu/fusion/views.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// Runs every step of a schedule on one block of elements before the next block, so that the
// temporaries never leave L1. An operand is used in place wherever the block's groups lie whole in
// it. Each thread has its own.
class Evaluator {
 public:
  // The length of a block, where there are at most `count` elements.
  static int64_t block_for(const fuse::Kernel& kernel, int64_t count);

  // `views` has the inputs and then the outputs. The uniform inputs are read now, and the others at
  // each run.
  Evaluator(const fuse::Kernel& kernel, int64_t block, const View* views);

  // The `added` outputs are added to what they hold.
  void run(Space space, int64_t first, int64_t count, const fuse::OperandSet& added = {});

 private:
  struct Operand {
    std::byte* buffer;
    int width;
    bool is_uniform;
    bool is_added;
    bool is_dense;
  };

  void run_block(const Place& first, int64_t count);
  bool point_in_place(int index, const Place& first, int64_t count);

  const fuse::Schedule& schedule_;
  int64_t block_;
  const View* views_;
  int inputs_;
  int operand_count_;
  Buffer<Operand> operands_;
  Buffer<Slot> slots_;
  Buffer<Routine> routines_;
  Buffer<std::byte> memory_;
};

}  // namespace thops::cpu::THOPS_ISA
