#pragma once

#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/filters/stencil.h"
#include "core/filters/window_rank.h"

// Small windows, by forgetful selection. Once more elements are held than can lie above the result,
// the smallest of them is not the result, and likewise the largest. Neighbouring windows take the
// elements that they have in common first, and go on from what is left of those in no order
// (Perrot, Domas and Couturier, 2014; Salvador and others, 2018).
namespace thops::cuda {

struct NetworkShape {
  const Axis* axes;
  WindowRank rule;
  DType dtype;
  int architecture;
  int pitch;                       // of the tile, in cells
  std::vector<uint8_t> footprint;  // a mask of the window, or empty for all of it

  // The results that share work.
  int rows() const;
  int columns() const;
};

// The function `select` that generated/select_in_tile.cuh calls.
std::string write_network(const NetworkShape& shape);

}  // namespace thops::cuda
