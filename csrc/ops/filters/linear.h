#pragma once

#include "ops/filters/call.h"

namespace thops::ops {

// A linear filter, with its weights in tensors or else in numbers.
struct LinearFilter {
  // One per dim, or one dense. Those of a dim may have a row for each entry of the input's first.
  Tensors weights{};
  std::vector<double> numbers{};  // the dims' lists in a row, or a dense array
  Sizes window{};                 // of those numbers
  bool is_dense = false;
  double divisor = 1;
  std::string border;
  double value = 0;
  bool is_adjoint = false;
  Sizes origin{};             // empty, or one per dim
  bool is_footprint = false;  // the one weight is a mask, on any device

  bool is_per_sample() const { return !is_dense && !weights.empty() && weights[0].dim() == 2; }
  LinearFilter of_sample(int64_t sample) const;

  // Through the dispatcher.
  at::Tensor operator()(const at::Tensor& input, at::ScalarType result_dtype) const;
};

// A filter with no weights yet, after checking the arguments that all of them take.
LinearFilter filter_for(const FilterCall& call);

// The dtype of the call's result.
at::ScalarType result_dtype_of(const FilterCall& call, at::ScalarType usual);

// The default float dtype for an input of integers.
at::ScalarType float_dtype_for(const at::Tensor& input);

// Whether the weights of a filter add up to 1.
enum class Weighting : uint8_t { Mean, Sum };

// Runs a public filter. Where the call leaves elements out, the weights of the others are scaled to
// the same total.
at::Tensor apply_linear(const FilterCall& call, const Frame& frame, LinearFilter filter,
                        Weighting weighting, at::ScalarType dtype);

// What the filter makes of an image that is 1 wherever the call takes an element. It has the dims
// that this can differ along, and broadcasts along the others.
at::Tensor weight_of_present(const FilterCall& call, const Frame& frame, LinearFilter filter,
                             at::ScalarType dtype);

// The sum of each window of the frame, or of its footprint.
LinearFilter window_sum(const FilterCall& call, const Frame& frame);

// These serve CPU, CUDA and Meta.
at::Tensor run_linear_filter(const LinearFilter& filter, const at::Tensor& input,
                             at::ScalarType result_dtype);
at::Tensor run_weight_gradient(const at::Tensor& input, const at::Tensor& grad,
                               c10::SymIntArrayRef size, std::string_view border, double value,
                               at::IntArrayRef origin);

// The shape of the filter's weights, after checking them against the input.
c10::SymDimVector weight_window(const char* op, const at::Tensor& input,
                                const LinearFilter& filter);

}  // namespace thops::ops
