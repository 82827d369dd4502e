#pragma once

#include "core/strides/index_map.h"
#include "core/strides/slice_plan.h"

namespace thops::cuda {

inline constexpr int kPanelThreads = 256;
inline constexpr int kMaxPanelColumns = 32;

// The elements that a thread loads at a time: 64 bytes, or a bit of a mask each.
constexpr int batch_length(int width) {
  return lesser(64 / width, 32);
}

// Long slices are read in place. A panel is one row, or up to kMaxPanelColumns interleaved slices,
// and a tile is the part of it that a block loads at once. Each thread keeps to one column.
struct PanelShape {
  Divisor columns;
  Divisor panels_per_run;  // of the innermost batch dim, which no panel crosses
  int64_t panels;
  uint32_t tiles;
  uint32_t tile_length;
  bool is_in_packs;       // whether a thread loads 16 bytes at a time, or one element
  Divisor rows_per_load;  // that the threads of a block span with one element each
  // From an element of a batch to the next, where a pack would end and where it would not.
  int64_t bytes_after_pack;
  int64_t bytes_in_pack;

  template <class Input>
  explicit PanelShape(const Input& input)
      : PanelShape(input.plan, sizeof *input.data, !input.is_in_one_piece()) {}

  PanelShape(const SlicePlan& plan, int width, bool has_segments);
};

}  // namespace thops::cuda
