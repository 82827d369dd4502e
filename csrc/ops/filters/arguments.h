#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/filters/stencil.h"
#include "ops/support/derivatives.h"

// What the filters' operators share. Each public filter checks its arguments under its own name,
// and calls one of a few inner operators, which have the kernels and the derivatives.
namespace thops::ops {

using Sizes = std::vector<int64_t>;

inline constexpr std::string_view kIgnoredBorder = "ignore";

// With `may_be_ignored`, that border comes back as the constant.
Border parse_border(const char* op, std::string_view border, bool may_be_ignored = false);

// It is empty, or has an entry for each dim of the window.
void check_origin(const char* op, at::IntArrayRef origin, at::IntArrayRef window);

// The elements of a window that a footprint takes, in the host's memory.
at::Tensor footprint_mask(const char* op, const at::Tensor& footprint, at::IntArrayRef window);

// For an input that has `other_dims` more than the window, such as channels.
void check_window(const char* op, const at::Tensor& input, at::IntArrayRef window,
                  int other_dims = 0);

inline Sizes checked_window(const char* op, const at::Tensor& input, at::IntArrayRef size,
                            int other_dims = 0) {
  check_window(op, input, size, other_dims);
  return size.vec();
}

// A compiled graph is specialised for its windows, those of weights too.
Sizes checked_window(const char* op, const at::Tensor& input, c10::SymIntArrayRef size);

// One finite number per dim of the window, from a list of one or of that many.
std::vector<double> checked_sigmas(const char* op, const char* name, at::ArrayRef<double> sigma,
                                   size_t dims, bool may_be_zero);

// Sigmas that came as a tensor, as float64 with one for each of `dims`. Values are not checked.
at::Tensor sigma_tensor(const char* op, at::ScalarType result_dtype, const char* name,
                        const at::Tensor& sigma, size_t dims);

// Whether reading it loses no derivative, and waits for no device.
bool holds_plain_numbers(const at::Tensor& sigma);
std::vector<double> numbers_in(const at::Tensor& sigma);

// Raises an error if an integer result would lose the parameter's gradient.
void check_keeps_gradient(const char* op, at::ScalarType result_dtype, const char* name,
                          const at::Tensor& parameter);

// Of a filter that computes: any real dtype but bool.
DType number_dtype(const char* op, const at::Tensor& input);
at::ScalarType work_dtype(at::ScalarType dtype);

inline at::ScalarType work_dtype(at::ScalarType input, at::ScalarType result) {
  return work_dtype(input) == at::kDouble ? at::kDouble : work_dtype(result);
}

double real_value(const char* op, const at::Scalar& value);

struct PlannedFilter {
  at::Tensor input;  // a contiguous copy, if its batch dims were too scattered to plan
  Stencil stencil;
};

// For an input with elements, on a real device.
PlannedFilter plan_filter(const at::Tensor& input, at::IntArrayRef window, Border border,
                          at::IntArrayRef origin = {}, bool has_channels = false);

// The CPU's kernels that visit every element of a footprint want rows of unit stride.
at::Tensor with_dense_rows(const at::Tensor& input);

// The batching rule of an operator on `images` of one shape, to which a batch is one more dim.
// Batched `parameters`, or `is_per_sample`, make it a loop.
at::Tensor vmap_filter(
    const Tensors& images, const Tensors& parameters, bool is_per_sample,
    c10::function_ref<at::Tensor(const Tensors& images, const Tensors& parameters)> call);

}  // namespace thops::ops
