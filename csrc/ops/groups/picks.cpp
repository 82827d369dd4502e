#include "ops/groups/picks.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "ops/support/autograd.h"
#include "ops/support/cast.h"
#include "ops/support/device.h"
#include "ops/support/fractions.h"
#include "thops/scans.h"

namespace thops::ops {
namespace {

using at::Tensor;

void run_selection(const Tensor& self, const GroupedRows& rows, SelectProblem select,
                   bool finds_modes) {
  select.input = {
      .plan = {.stride = rows.row_stride, .slices = rows.outers * rows.count * rows.inners},
      .data = rows.data,
      .dtype = rows.dtype};
  run_kernel(self.device(), GroupSelectProblem{rows, select, finds_modes});
}

// Moves amounts between results and the elements at their positions. Groups share no element, so
// the order of the additions does not matter. Empty ones add zeros, and each somewhere else.
class Positions {
 public:
  Positions(const Tensor& positions, int64_t dim, const c10::SymInt& length)
      : dim_(dim), is_real_(positions >= 0), has_elements_(TORCH_GUARD_OR_TRUE(length.sym_ne(0))) {
    if (!has_elements_) return;
    const Tensor others = thops::cumsum(~is_real_, dim).remainder(at::Scalar(length));
    positions_ = at::where(is_real_, positions, others);
  }

  Tensor take(const Tensor& input) const {
    if (!has_elements_) return input.new_zeros_symint(is_real_.sym_sizes());
    return at::where(is_real_, input.gather(dim_, positions_), 0);
  }

  Tensor add(const Tensor& total, c10::SymIntArrayRef sizes, const Tensor& amounts) const {
    if (!has_elements_) return amounts.new_zeros_symint(sizes);
    return add_at(total, sizes, dim_, positions_, at::where(is_real_, amounts, 0));
  }

 private:
  int64_t dim_;
  Tensor is_real_;
  bool has_elements_;
  Tensor positions_;
};

std::tuple<Tensor, Tensor> pick_compute(const Tensor& self, const Grouping& groups, int64_t kind,
                                        bool with_positions) {
  groups.check(self);
  const Tensor values = empty_on_device_of(self, groups.result_sizes(self), self.scalar_type());
  const Tensor positions = with_positions ? empty_on_device_of(self, values.sym_sizes(), at::kLong)
                                          : empty_on_device_of(self, c10::SymInt(0), at::kLong);
  if (self.is_meta()) return {values, positions};
  const SortedRows sorted(self, groups, with_positions);
  if (values.numel() == 0) return {values, positions};
  int64_t* const indices = with_positions ? positions.mutable_data_ptr<int64_t>() : nullptr;
  const auto pick = static_cast<Pick>(kind);
  if (pick == Pick::Min || pick == Pick::Max) {
    run_kernel(self.device(),
               GroupFoldProblem{.rows = sorted.rows(),
                                .kind = pick == Pick::Min ? GroupFold::Min : GroupFold::Max,
                                .result_dtype = sorted.rows().dtype,
                                .values = values.mutable_data_ptr(),
                                .positions = indices});
  } else {
    run_selection(self, sorted.rows(),
                  {.input = {},
                   .rule = RankRule::Median,
                   .values = values.mutable_data_ptr(),
                   .indices = indices},
                  pick == Pick::Mode);
  }
  return {values, positions};
}

constexpr GroupedOperator<pick_compute> kPick(
    "_pick_groups(Tensor self, " THOPS_GROUPING
    ", int kind, bool with_positions) -> (Tensor, Tensor)");

std::tuple<Tensor, Tensor> pick_autograd(const Tensor& self, const Grouping& groups, int64_t kind,
                                         bool with_positions) {
  const bool differentiates = wants_derivative(self);
  auto results =
      below_autograd([&] { return kPick(self, groups, kind, with_positions || differentiates); });
  if (!differentiates) return results;
  const int64_t dim = groups.dim;
  const auto backward = [dim, sizes = self.sym_sizes().vec()](
                            const Tensor& grad, const Tensors& saved, const std::vector<bool>&) {
    return Tensors{Positions(saved[0], dim, sizes[dim]).add({}, sizes, grad)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    return Positions(saved[0], dim, self.sym_size(dim)).take(tangents[0]);
  };
  attach_derivatives(
      std::get<0>(results),
      {"ThopsGroupPickBackward", {self}, {std::get<1>(results)}, false, backward, tangent, {dim}});
  return results;
}

// Positions that are not wanted have no batch dim to wrap, so they always are.
std::tuple<Tensor, Tensor> pick_vmap(const Tensor& self, const Grouping& groups, int64_t kind,
                                     bool) {
  return GroupedBatch(self, groups)
      .run([&](const Tensor& input, const Grouping& own, const OptionalTensor&) {
        return kPick(input, own, kind, true);
      });
}

// The values, the positions of the two elements that each lies between, and the weight of the
// second. The last three have no rows unless they are wanted.
using GroupQuantiles = std::tuple<Tensor, Tensor, Tensor, Tensor>;

GroupQuantiles quantiles_compute(const Tensor& self, const Grouping& groups,
                                 const OptionalTensor& q, at::ArrayRef<double> q_list,
                                 std::string_view interpolation, bool with_positions) {
  groups.check(self);
  const QuantileResults results(groups.op.c_str(), self, groups.result_sizes(self), q, q_list,
                                interpolation, with_positions);
  if (!self.is_meta()) {
    const SortedRows sorted(self, groups, with_positions);
    if (results.values.numel() > 0)
      run_selection(self, sorted.rows(), results.problem(), /*finds_modes=*/false);
  }
  return {results.values, results.indices, results.next_indices, results.weights};
}

constexpr GroupedOperator<quantiles_compute> kQuantiles(
    "_group_quantiles(Tensor self, " THOPS_GROUPING
    ", Tensor? q, float[] q_list, str interpolation, bool with_positions) -> (Tensor, Tensor, "
    "Tensor, Tensor)");

GroupQuantiles quantiles_autograd(const Tensor& self, const Grouping& groups,
                                  const OptionalTensor& q, at::ArrayRef<double> q_list,
                                  std::string_view interpolation, bool with_positions) {
  TORCH_CHECK_NOT_IMPLEMENTED(!q || !wants_derivative(*q), "thops::", groups.op,
                              "(): q requires a gradient, but must be detached");
  const bool differentiates = wants_derivative(self);
  GroupQuantiles results = below_autograd([&] {
    return kQuantiles(self, groups, q, q_list, interpolation, with_positions || differentiates);
  });
  if (!differentiates) return results;
  const int64_t dim = groups.dim;
  const auto shares = [](const Tensors& saved, int side) {
    return side == 0 ? 1 - saved[2] : saved[2];
  };
  // The order of the additions is that of quantile.
  const auto backward = [=, sizes = self.sym_sizes().vec()](
                            const Tensor& grad, const Tensors& saved, const std::vector<bool>&) {
    Tensor total;
    for (int side = 0; side < 2; ++side) {
      const Tensor amounts = cast(grad * shares(saved, side), grad.scalar_type());
      for (int64_t i = 0; i < grad.sym_size(0); ++i)
        total = Positions(saved[side].select(0, i), dim, sizes[dim])
                    .add(total, sizes, amounts.select(0, i));
    }
    return Tensors{total.defined() ? total : grad.new_zeros_symint(sizes)};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    const Tensor each = tangents[0].expand_symint([&] {
      std::vector<c10::SymInt> sizes = self.sym_sizes().vec();
      sizes.insert(sizes.begin(), saved[0].sym_size(0));
      return sizes;
    }());
    const auto part = [&](int side) {
      return Positions(saved[side], dim + 1, self.sym_size(dim)).take(each) *
             shares(saved, side).masked_fill(saved[0] < 0, 0);
    };
    return cast(part(0) + part(1), self.scalar_type());
  };
  const auto& [values, positions, next_positions, weights] = results;
  attach_derivatives(values, {"ThopsGroupQuantileBackward",
                              {self},
                              {positions, next_positions, weights},
                              false,
                              backward,
                              tangent,
                              {dim}});
  return results;
}

GroupQuantiles quantiles_vmap(const Tensor& self, const Grouping& groups, const OptionalTensor& q,
                              at::ArrayRef<double> q_list, std::string_view interpolation,
                              bool with_positions) {
  TORCH_CHECK_NOT_IMPLEMENTED(!q || !VmapInput(*q).is_batched(), "thops::", groups.op,
                              "(): vmap over q is not supported; pass all fractions as one 1-D q");
  return GroupedBatch(self, groups)
      .run(
          [&](const Tensor& input, const Grouping& own, const OptionalTensor&) {
            return kQuantiles(input, own, q, q_list, interpolation, with_positions);
          },
          /*batch_dim=*/1);
}

}  // namespace

std::tuple<Tensor, Tensor> pick(const Tensor& input, const Grouping& groups, Pick kind,
                                bool with_positions) {
  return kPick(input, groups, static_cast<int64_t>(kind), with_positions);
}

Tensor quantiles_of_groups(const Tensor& input, const Grouping& groups, const OptionalTensor& q,
                           at::ArrayRef<double> q_list, std::string_view interpolation) {
  return std::get<0>(kQuantiles(input, groups, q, q_list, interpolation, false));
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kPick.define_with<pick_autograd, pick_vmap>(library);
  kQuantiles.define_with<quantiles_autograd, quantiles_vmap>(library);
}

}  // namespace thops::ops
