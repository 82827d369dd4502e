#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/base/portability.h"

namespace thops {

// Contiguous images of three dims, of which the first ones may have size 1. A *position* counts
// through the pixels of all of them.
struct RegionImages {
  // It leaves room for a last piece of work that reaches past the end.
  static constexpr int64_t kMaxPixels = (int64_t{1} << 31) - (1 << 16);

  const void* input;
  DType dtype;
  int images;
  int depth;
  int height;
  int width;

  THOPS_INLINE int image_pixels() const { return depth * height * width; }
  THOPS_INLINE int pixels() const { return images * image_pixels(); }
};

// Numbers the regions of equal non-zero pixels. With `filled`, it instead finds the regions of
// zeros that do not touch an edge.
struct RegionProblem : RegionImages {
  // Those of a 3 x 3 x 3 neighbourhood that come before its centre.
  static constexpr int kNeighbours = 13;

  uint32_t neighbours;  // a bit for each that is connected, in row-major order
  int dims;             // the last ones, which have edges
  int32_t* labels;
  int64_t* counts;
  uint8_t* filled;
};

// Its dims of size 1 come first.
struct DistanceProblem : RegionImages {
  double sampling[3];
  bool is_double;
  void* distances;
  int64_t* indices;  // or null
};

}  // namespace thops
