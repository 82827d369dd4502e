#pragma once

#include <cstdint>

#include "core/filters/hazards.h"
#include "core/filters/long_window.h"
#include "core/filters/window_rank.h"
#include "core/strides/index_map.h"

// What the host and the generated filters agree on. Only NVRTC compiles the rest of this folder.
// Each kernel there is a template of a `Shape`, a struct of constants that the host writes.
namespace thops::cuda {

struct BrickAxis {
  int size;
  int before;
  int64_t stride;
  int64_t output_stride;
};

// An image is cut along y and z into *bricks*. A block's *tile* is some columns of several
// consecutive bricks, each with its halo, so small images fill a tile as well as large ones.
struct Bricks {
  const void* input;
  void* output;
  uint64_t constant;  // of the border, in the bits that the kernel's rule expects
  BrickAxis z;
  BrickAxis y;
  BrickAxis x;
  IndexMap<8> images;
  // A brick's number has these digits, from the fastest, and then the rest of its image's. Images
  // that are interleaved in memory thus share a tile, and their cache lines.
  Divisor interleaved;
  Divisor down;
  Divisor deep;
  Divisor across;  // tiles
  Divisor rows;    // of a brick's plane, with the halo
  uint32_t count;
  int height;              // of a brick's results
  int slots;               // in a tile. A slot holds one brick in each lane of its cells
  uint32_t zero;           // which the compiler does not know, and so hides other numbers from it
  uint32_t row_steps[16];  // multiples of y's output stride
};

// The rows of a tile, and the entries of its tables, come in multiples of this.
inline constexpr int kRowsPerLoad = 8;

struct BrickOrigin {
  int64_t input;  // of its image
  int64_t output;
  int z;
  int y;
  int planes;  // of results that lie in the image
  int rows;
};

struct SweepArguments {
  static constexpr int kInlineBytes = 512;

  Bricks bricks;
  Hazards hazards;
  double divisor;
  const void* constant;     // takes the place of that of the bricks, unless it is null
  const void* first_input;  // of the first of several sweeps
  Divisor stacked_rows;
  Divisor stacked_columns;
  const void* weights[3];  // or null
  int inline_starts[3];
  alignas(8) unsigned char inline_weights[kInlineBytes];
};

struct NetworkArguments {
  Bricks bricks;
  Divisor runs;  // in a brick's plane
  uint32_t minus_one;
};

struct BisectionArguments {
  Bricks bricks;
  Divisor runs;
  WindowRank rule;
};

struct SourceArguments {
  Bricks bricks;  // whose output is the sources
  Divisor runs;
  const void* results;
};

// The cells of one line's totals and cores, on every level of a long window.
THOPS_INLINE constexpr int long_window_cells(int window, int groups) {
  if (!LongWindow::is_long(window)) return 0;
  const int blocks = LongWindow{window}.core_blocks();
  if (!LongWindow::is_long(blocks)) return groups + blocks - 1;
  const int upper_groups = (groups + LongWindow::kBlock - 1) / LongWindow::kBlock;
  const int totals = upper_groups * LongWindow::kBlock + blocks;
  return totals + totals / LongWindow::kBlock + upper_groups * (LongWindow::kBlock + 1) +
         long_window_cells(blocks, upper_groups);
}

}  // namespace thops::cuda
