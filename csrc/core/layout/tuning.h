#pragma once

#include "core/tuning/table.h"

namespace thops {

// Transposes whose rows do not start with a cache line (CPU) or a 16-byte word (CUDA) want longer
// writes, and so have entries of their own, of the same shape.
struct CpuTransposeTuning {
  static constexpr Tunable kKernel = Tunable::CpuTranspose;
  int read_bytes;     // of a block, along the input's rows
  int write_bytes;    // and along the output's
  int staged_reads;   // copy each block to a buffer, where its rows do not compete for cache sets
  int staged_writes;  // finish rows in a buffer, and write each in one go
  int streaming;      // write those past the caches
};

struct CpuPermuteTuning {
  static constexpr Tunable kKernel = Tunable::CpuPermute;
  int box_kib;
  int write_bias;  // how many times longer a box is in the output than in the input
  int prefetch;    // the next box: 1 its input, 2 its output too
  int streaming;   // write whole cache lines past the caches
};

struct CudaTransposeTuning {
  static constexpr Tunable kKernel = Tunable::CudaTranspose;
  int tile_x;    // elements along the input's rows
  int tile_y;    // and along the output's
  int work;      // 16-byte accesses per thread
  int padding;   // accesses added to each row in shared memory
  int y_first;   // consecutive blocks are neighbours in the output instead of the input
  int diagonal;  // and are shifted along the other side too
};

struct CudaPermuteTuning {
  static constexpr Tunable kKernel = Tunable::CudaPermute;
  int threads;
  int write_bias;
};

}  // namespace thops
