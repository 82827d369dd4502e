#pragma once

#include "ops/filters/arguments.h"

namespace thops::ops {

// A linear filter, with its weights in tensors or else in numbers.
struct LinearFilter {
  Tensors weights{};              // one per dim, or one dense
  std::vector<double> numbers{};  // the dims' lists in a row, or a dense array
  Sizes window{};                 // of those numbers
  bool is_dense = false;
  double divisor = 1;
  std::string border;
  double value = 0;
  bool is_adjoint = false;

  // Through the dispatcher.
  at::Tensor operator()(const at::Tensor& input, at::ScalarType result_dtype) const;
};

// A filter with no weights yet, after checking the arguments that all of them take.
LinearFilter filter_for(const char* op, const at::Tensor& input, std::string_view border,
                        const at::Scalar& value);

// These serve CPU, CUDA and Meta.
at::Tensor run_linear_filter(const LinearFilter& filter, const at::Tensor& input,
                             at::ScalarType result_dtype);
at::Tensor run_weight_gradient(const at::Tensor& input, const at::Tensor& grad,
                               c10::SymIntArrayRef size, std::string_view border, double value);

// The shape of the filter's weights, after checking them against the input.
c10::SymDimVector weight_window(const char* op, const at::Tensor& input, at::TensorList weights,
                                bool is_dense);

}  // namespace thops::ops
