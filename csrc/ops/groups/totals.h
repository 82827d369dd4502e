#pragma once

#include "ops/groups/grouping.h"

// The folds of groups, other than those that pick an element.
namespace thops::ops {

struct Total {
  GroupFold kind;
  at::Scalar parameter = 1;  // the factor of a sum, or the correction of a variance
  bool includes_initial = false;
};

// With an `initial`, which has the result's shape and the input's dtype, empty groups keep that.
// The gradient of an extremum is shared between the elements that tie.
at::Tensor total(const at::Tensor& input, const Grouping& groups, const Total& fold,
                 const OptionalTensor& initial = {});

// The same in place of a contiguous `initial` that shares no memory with the rest. It has no
// derivative.
void total_in_place(const at::Tensor& input, const Grouping& groups, const Total& fold,
                    const at::Tensor& initial);

// e^(x - the largest of its group), in float32 or float64, and those largest.
std::pair<at::Tensor, at::Tensor> exponentials(const at::Tensor& input, const Grouping& groups);

}  // namespace thops::ops
