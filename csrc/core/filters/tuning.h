#pragma once

#include "core/tuning/table.h"

namespace thops {

// Windows of up to kMaxNarrowWindow and wider ones have entries of their own.
struct CudaSeparableTuning {
  static constexpr Tunable kKernel = Tunable::CudaSeparable;
  static constexpr int kMaxNarrowWindow = 8;
  // Tuning files may hold kTexture, which runs as kReadOnly: creating a texture would break a graph
  // capture on another thread.
  enum ReadPath { kPlain, kReadOnly, kTexture };

  int block_x;
  int block_y;
  int pixels;     // per thread, in a column
  int tile;       // load the input into shared memory first
  int read_path;  // a ReadPath
  int padding;    // of the tile's rows to an odd number of 16-byte words
};

}  // namespace thops
