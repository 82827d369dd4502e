#pragma once

#include "core/base/arithmetic.h"
#include "core/base/dtype.h"

namespace thops {

enum class Binning : uint8_t {
  Index,       // an element is the number of its bin
  GivenEdges,  // which all rows share
  GivenRange,  // cut into even bins, whose edges are written once
  OwnRange     // the same between each row's finite extremes, with edges for each row
};

// Counts the elements of each dense row in bins, and leaves out those that are in none.
struct HistogramProblem {
  const void* data;
  DType dtype;
  int64_t rows;
  int64_t length;
  int64_t bins;
  Binning binning;
  bool compares_doubles;  // or else floats; the edges have that type
  void* edges;
  double low;  // of a given range
  double high;
  bool is_weighted;
  bool has_double_weights;  // or else floats
  const void* weights;      // laid out like the data
  void* totals;             // int64, or of the weights' type

  THOPS_INLINE int64_t rows_of_edges() const { return binning == Binning::OwnRange ? rows : 1; }
};

}  // namespace thops
