#pragma once

#include "ops/groups/grouping.h"

// The reductions of groups whose results are elements, or lie between two.
namespace thops::ops {

enum class Pick : uint8_t { Min, Max, Median, Mode };

// The elements, and their first positions if they are wanted. That of an empty group is -1.
std::tuple<at::Tensor, at::Tensor> pick(const at::Tensor& input, const Grouping& groups, Pick kind,
                                        bool with_positions);

// Of the fractions `q`, 1-D and float64, if given; else of `q_list`. They make the first dim.
at::Tensor quantiles_of_groups(const at::Tensor& input, const Grouping& groups,
                               const OptionalTensor& q, at::ArrayRef<double> q_list,
                               std::string_view interpolation);

}  // namespace thops::ops
