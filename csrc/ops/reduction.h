#pragma once

#include <ATen/core/Tensor.h>

#include "core/slice_input.h"

namespace thops::ops {

// A checked reduction of one tensor along one dim.
class Reduction {
 public:
  Reduction(const char* op, const at::Tensor& input, int64_t dim, bool keepdim);

  // For order statistics, which need an element in each slice and count in 32 bits.
  void check_ordered_length() const;

  // One element per slice.
  at::Tensor empty_result(at::ScalarType dtype) const;

  // False on Meta, and where there are no slices.
  bool has_work() const;

  // Valid while this object lives.
  SliceInput slices();

 private:
  const char* op_;
  at::Tensor input_;
  DType dtype_;
  int64_t dim_;
  c10::SymInt length_;
  c10::SymDimVector result_sizes_;
};

}  // namespace thops::ops
