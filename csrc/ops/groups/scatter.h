#pragma once

#include "ops/groups/totals.h"

namespace thops::ops {

// An operator of torch's that adds into its input by an index, as a total by groups. `target` is
// the input or a reshaping of it.
struct Scatter {
  at::Tensor target;
  at::Tensor source;
  Grouping groups;

  // With a 1-D index.
  static Scatter of_rows(const char* op, const at::Tensor& self, int64_t dim,
                         const at::Tensor& index, const at::Tensor& source);
  // With an index for each element.
  static Scatter of_elements(const char* op, const at::Tensor& self, int64_t dim,
                             const at::Tensor& given_index, const at::Tensor& src);

  // In the target's shape.
  at::Tensor reduce(const Total& fold) const;
};

// Whether an index for each element is the same for a whole row of the input.
bool indexes_rows(const at::Tensor& self, int64_t dim, const at::Tensor& index);

// By its name in scatter_reduce.
std::optional<GroupFold> scatter_fold_named(std::string_view reduce);

}  // namespace thops::ops
