#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <tuple>

#include "thops/api.h"

// These act on the last `ndim` dims, one to three, and the dims before are batch. Two pixels are
// neighbours if they differ by 1 along at most `connectivity` dims.
namespace thops {

// Numbers the regions of equal non-zero pixels from 1, in the row-major order of their first
// pixels. Returns int32 labels, and each image's count.
THOPS_API std::tuple<at::Tensor, at::Tensor> label(const at::Tensor& self, int64_t ndim = 2,
                                                   int64_t connectivity = 1);

// True but for the zeros that are connected to an edge of the image.
THOPS_API at::Tensor fill_holes(const at::Tensor& self, int64_t ndim = 2, int64_t connectivity = 1);

// The Euclidean distance to the nearest zero. `sampling` is the spacing of the pixels, for all dims
// or for each. `dtype` is float32 or float64.
THOPS_API at::Tensor distance_transform(const at::Tensor& self, int64_t ndim = 2,
                                        at::ArrayRef<double> sampling = {},
                                        at::ScalarType dtype = at::kFloat);

// Also the row-major position in its image of the first such zero.
THOPS_API std::tuple<at::Tensor, at::Tensor> distance_transform_with_indices(
    const at::Tensor& self, int64_t ndim = 2, at::ArrayRef<double> sampling = {},
    at::ScalarType dtype = at::kFloat);

}  // namespace thops
