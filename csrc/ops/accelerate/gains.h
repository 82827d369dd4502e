#pragma once

#include <ATen/core/Tensor.h>

// Where our kernels beat ATen's, for slices of `length` elements of a tensor that they take.
namespace thops::ops {

int64_t largest_faster_k(const at::Tensor& self, int64_t length, bool sorted);

bool exact_total_gains(const at::Tensor& self, int64_t length, int64_t dim);
bool running_extremum_gains(const at::Tensor& self, int64_t length, int64_t dim);
bool unique_gains(const at::Tensor& self, std::optional<int64_t> dim);
bool bincount_gains(const at::Tensor& self);
bool histogram_gains(const at::Tensor& self);

enum class Layer : uint8_t {
  Softmax,
  LogSoftmax,
  SoftmaxGradient,
  LayerNorm,
  RmsNorm,
  CrossEntropy,
  VectorNorm
};

bool layer_gains(Layer layer, const at::Tensor& self, int64_t length, bool is_along_rows);

// ATen's kernels that add by an index.
enum class Rival : uint8_t {
  IndexAdd,
  ScatterRows,
  ScatterExtrema,  // of rows, which are exact in any order

  ScatterElements,
  IndexPut,
  SegmentReduce,
  Embedding
};

// For a source of that many rows.
bool groups_gain(const at::Tensor& source, int64_t rows, int64_t groups, Rival rival);

}  // namespace thops::ops
