#pragma once

#include <ATen/core/Tensor.h>

#include "core/strides/plan_slices.h"
#include "core/strides/slice_input.h"

namespace thops::ops {

// The checked `dim` argument of a reduction: all dims if it is absent or empty.
DimSet reduced_dims(const char* op, at::OptionalIntArrayRef dim, int64_t rank);

// The members of the set, ascending.
at::DimVector dim_list(DimSet dims);

// The number of elements in one slice.
c10::SymInt slice_length(const at::Tensor& input, DimSet dims);

// Lets an operator that takes one dim reduce through several.
class MergedDims {
 public:
  MergedDims(const char* op, const at::Tensor& input, at::IntArrayRef dim, bool keepdim);

  // With the dims flattened, in ascending order, into its last. It is a view where strides allow.
  const at::Tensor& input() const { return input_; }
  int64_t first_dim() const { return dims_.empty() ? 0 : dims_[0]; }

  // Applies keepdim. It counts from the end, so that a leading dim of quantiles does not matter.
  at::Tensor restore(at::Tensor result) const;

  template <class... Tensors>
  std::tuple<Tensors...> restore(const std::tuple<Tensors...>& results) const {
    return std::apply([&](const auto&... each) { return std::tuple(restore(each)...); }, results);
  }

 private:
  at::DimVector dims_;
  int64_t rank_;
  bool keepdim_;
  at::Tensor input_;
};

// A checked reduction of one tensor through some of its dims.
class Reduction {
 public:
  Reduction(const char* op, const at::Tensor& input, at::OptionalIntArrayRef dim, bool keepdim);

  const c10::SymInt& length() const { return length_; }
  const c10::SymDimVector& result_sizes() const { return result_sizes_; }

  // Raises IndexError if the slices are empty.
  void check_not_empty() const;

  // For order statistics, which count in 32 bits.
  void check_length_limit() const;

  // One element per slice.
  at::Tensor empty_result(at::ScalarType dtype) const;

  // False on Meta, and where there are no slices.
  bool has_work() const;

  // Both stay valid while this object lives. `positions` is for slices through several dims.
  SliceInput slices(int64_t outputs_per_slice = 1, SlicePlan* positions = nullptr);

 private:
  // For layouts that a plan cannot hold.
  void copy_to_simple_layout();

  const char* op_;
  at::Tensor input_;
  DType dtype_;
  DimSet dims_;
  c10::SymInt length_;
  c10::SymDimVector result_sizes_;
};

}  // namespace thops::ops
