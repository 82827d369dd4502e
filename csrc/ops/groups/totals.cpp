#include "ops/groups/totals.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "ops/fusion/slices.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/device.h"
#include "thops/fusion.h"

namespace thops::ops {
namespace {

using at::Tensor;

void check_total(const Tensor& self, const Grouping& groups, const Total& fold,
                 const OptionalTensor& initial) {
  groups.check(self);
  const GroupFold kind = fold.kind;
  const bool is_spread = kind == GroupFold::Variance || kind == GroupFold::Deviation;
  const bool takes_initial = !is_spread && kind != GroupFold::LogSumExp;
  TORCH_CHECK(kind <= GroupFold::Max && kind != GroupFold::Spread &&
                  (initial ? takes_initial : !fold.includes_initial),
              "thops::", groups.op, "(): there is no such fold");
  TORCH_CHECK(self.is_floating_point() || (takes_initial && kind != GroupFold::Mean),
              "thops::", groups.op, "(): input has dtype ", self.scalar_type(),
              ", but must have a floating-point one for this reduction");
  if (!initial) return;
  TORCH_CHECK(initial->scalar_type() == self.scalar_type() && initial->device() == self.device(),
              "thops::", groups.op, "(): input has dtype ", initial->scalar_type(), " on ",
              initial->device(), ", but must have the source's, ", self.scalar_type(), " on ",
              self.device());
  const c10::SymDimVector sizes = groups.result_sizes(self);
  TORCH_CHECK(std::ranges::equal(
                  initial->sym_sizes(), sizes,
                  [](const auto& a, const auto& b) { return TORCH_GUARD_OR_TRUE(a.sym_eq(b)); }),
              "thops::", groups.op, "(): input has shape ", initial->sym_sizes(),
              ", but must have ", c10::SymIntArrayRef(sizes), " for these groups and this source");
}

void run_total(const Tensor& self, const Grouping& groups, const Total& fold, const Tensor& initial,
               const Tensor& result) {
  const SortedRows sorted(self, groups, /*needs_positions=*/false);
  if (result.numel() == 0) return;
  const bool is_float = self.is_floating_point();
  const bool is_spread = fold.kind == GroupFold::Variance || fold.kind == GroupFold::Deviation;
  GroupFoldProblem problem{.rows = sorted.rows(),
                           .kind = fold.kind,
                           .result_dtype = *kernel_dtype(result.scalar_type()),
                           .values = result.mutable_data_ptr(),
                           .initial = initial.defined() ? initial.const_data_ptr() : nullptr,
                           .includes_initial = fold.includes_initial,
                           .alpha = is_float ? fold.parameter.toDouble() : 1,
                           .whole_alpha = is_float ? 1 : fold.parameter.toLong(),
                           .correction = is_spread ? fold.parameter.toDouble() : 0};
  Tensor anchors;
  if (is_spread && self.scalar_type() == at::kDouble) {
    anchors = empty_on_device_of(self, result.sym_sizes(), at::kComplexDouble);
    problem.anchors = static_cast<AnchorOf<double>*>(anchors.mutable_data_ptr());
    problem.kind = GroupFold::Spread;
    run_kernel(self.device(), problem);
    problem.kind = fold.kind;
  }
  run_kernel(self.device(), problem);
}

Tensor total_compute(const Tensor& self, const Grouping& groups, int64_t kind,
                     const at::Scalar& parameter, bool includes_initial,
                     const OptionalTensor& initial) {
  const Total fold{static_cast<GroupFold>(kind), parameter, includes_initial};
  check_total(self, groups, fold, initial);
  const bool widens = !initial && !self.is_floating_point() && fold.kind < GroupFold::Min;
  Tensor result =
      empty_on_device_of(self, groups.result_sizes(self), widens ? at::kLong : self.scalar_type());
  if (self.is_meta()) return result;
  Tensor start = initial ? dense(*initial) : Tensor();
  // An empty group keeps its bits, but a true bool is always returned as the byte 1.
  if (initial && self.scalar_type() == at::kBool) start = start.view(at::kByte).ne(0);
  run_total(self, groups, fold, start, result);
  return result;
}

constexpr GroupedOperator<total_compute> kTotal(
    "_total_groups(Tensor self, " THOPS_GROUPING
    ", int kind, Scalar parameter, bool includes_initial, Tensor? initial) -> Tensor");

// A result's derivative by an element is of_element / divisor, and that by its initial value is
// of_initial / divisor. Undefined ones are 1.
struct Slopes {
  Tensor of_element;
  Tensor of_initial;
  Tensor divisor;
  at::ScalarType wide;  // in which the formulas work

  // `saved` has the grouping, and then the input, the initial and the result where they are needed.
  Slopes(const Total& fold, Grouping& groups, const Tensors& saved, bool has_initial, int64_t rank,
         at::ScalarType dtype)
      : wide(at::toOpMathType(dtype)) {
    if (fold.kind == GroupFold::Sum && (fold.includes_initial || !has_initial)) {
      if (fold.parameter.equal(1)) wide = dtype;
      return;
    }
    groups = groups.planned();
    const Tensor sizes = groups.sizes(rank);
    if (has_initial && !fold.includes_initial) of_initial = sizes == 0;
    switch (fold.kind) {
      case GroupFold::Sum:
        return;
      case GroupFold::Mean:
        divisor = (sizes + fold.includes_initial).clamp_min(1).to(wide);
        return;
      case GroupFold::Product:
        of_product(groups, saved[3], fold.includes_initial ? saved[4] : Tensor());
        return;
      case GroupFold::LogSumExp: {
        Tensor peaks;
        std::tie(of_element, peaks) = exponentials(saved[3], groups);
        divisor = total(of_element, groups, {GroupFold::Sum}).masked_fill(peaks.isinf(), 1);
        return;
      }
      case GroupFold::Min:
      case GroupFold::Max:
        of_extremum(groups, saved[3], fold.includes_initial ? saved[4] : Tensor(), saved[5]);
        return;
      default:
        of_spread(fold, groups, saved[3], sizes);
    }
  }

  static Tensor times(const Tensor& amounts, const Tensor& slopes) {
    if (!slopes.defined()) return amounts;
    return slopes.scalar_type() == at::kBool ? at::where(slopes, amounts, 0) : amounts * slopes;
  }

  Tensor divided(const Tensor& amounts) const {
    return divisor.defined() ? amounts / divisor : amounts;
  }

 private:
  void of_spread(const Total& fold, const Grouping& groups, const Tensor& input,
                 const Tensor& sizes) {
    wide = at::kDouble;
    const auto centred = [&](const Tensor& x) {
      return x - spread(total(x, groups, {GroupFold::Mean}), groups, x.sym_size(groups.dim));
    };
    of_element = centred(input.to(wide));
    // Nothing is wider than float64, so its mean is corrected in a second pass.
    if (input.scalar_type() == wide) of_element = centred(of_element);
    divisor = (sizes.to(wide) - fold.parameter).clamp_min(0).masked_fill(sizes == 0, 1);
    if (fold.kind == GroupFold::Variance) {
      divisor = divisor * 0.5;
      return;
    }
    // As in torch, a constant group has a zero gradient.
    const Tensor deviation = total(of_element, groups, fold);
    divisor = divisor * deviation.masked_fill((deviation == 0) | (sizes == 0), INFINITY);
  }

  // The product of the others. Zeros are kept apart, so that second derivatives are right too.
  void of_product(const Grouping& groups, const Tensor& input, const Tensor& initial) {
    wide = at::kDouble;
    const Tensor x = input.to(wide);
    const Tensor is_zero = x == 0;
    const auto for_each = [&](const Tensor& elements, GroupFold kind) {
      return spread(total(elements, groups, {kind}), groups, x.sym_size(groups.dim));
    };
    const Tensor others = x.masked_fill(is_zero, 1);
    const Tensor zeros = for_each(is_zero, GroupFold::Sum);
    const Tensor other_zero = for_each(x.masked_fill(~is_zero, 0), GroupFold::Sum) - x;
    of_element = for_each(others, GroupFold::Product) *
                 at::where(is_zero, other_zero.masked_fill(zeros == 1, 1).masked_fill(zeros > 2, 0),
                           for_each(x.masked_fill(~is_zero, 1), GroupFold::Product) / others);
    if (!initial.defined()) return;
    of_element = of_element * spread(initial, groups, x.sym_size(groups.dim));
    of_initial = total(x, groups, {GroupFold::Product});
  }

  void of_extremum(const Grouping& groups, const Tensor& input, const Tensor& initial,
                   const Tensor& result) {
    const auto ties = [](const Tensor& x, const Tensor& extremum) {
      return (x == extremum) | x.isnan();
    };
    of_element = ties(input, spread(result.detach(), groups, input.sym_size(groups.dim)));
    divisor = total(of_element, groups, {GroupFold::Sum});
    if (initial.defined()) divisor = divisor + (of_initial = ties(initial, result));
    divisor = divisor.clamp_min(1).to(wide);
  }
};

Tensor scaled(const Tensor& amounts, const Total& fold) {
  return fold.kind != GroupFold::Sum || fold.parameter.equal(1) ? amounts
                                                                : amounts * fold.parameter;
}

Tensor total_autograd(const Tensor& self, const Grouping& groups, int64_t kind,
                      const at::Scalar& parameter, bool includes_initial,
                      const OptionalTensor& initial) {
  Tensor result = below_autograd(
      [&] { return kTotal(self, groups, kind, parameter, includes_initial, initial); });
  if (!wants_derivative(self) && !(initial && wants_derivative(*initial))) return result;
  const Total fold{static_cast<GroupFold>(kind), parameter, includes_initial};
  const at::ScalarType dtype = self.scalar_type();
  const bool has_initial = initial.has_value();
  const auto backward = [=, dim = groups.dim, length = self.sym_size(groups.dim)](
                            const Tensor& grad, const Tensors& saved,
                            const std::vector<bool>& wanted) {
    Grouping own = Grouping::saved(saved, dim, grad.sym_size(dim));
    const Slopes slopes(fold, own, saved, has_initial, grad.dim(), dtype);
    const Tensor amounts = slopes.divided(grad.to(slopes.wide));
    Tensors grads(2);
    if (wanted[0]) {
      // Only a product with a slope of the element's own needs more bits than the result has.
      const bool is_rounded_later =
          slopes.of_element.defined() && slopes.of_element.is_floating_point();
      const Tensor each = scaled(amounts, fold).to(is_rounded_later ? slopes.wide : dtype);
      grads[0] = Slopes::times(spread(each, own, length), slopes.of_element).to(dtype);
    }
    if (has_initial && wanted[1]) grads[1] = Slopes::times(amounts, slopes.of_initial).to(dtype);
    return grads;
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors& saved) {
    Grouping own = Grouping::saved(saved, groups.dim, groups.count);
    const Slopes slopes(fold, own, saved, has_initial, self.dim(), dtype);
    Tensor sum;
    if (tangents[0].defined())
      sum = scaled(total(Slopes::times(tangents[0].to(slopes.wide), slopes.of_element), own,
                         {GroupFold::Sum}),
                   fold);
    if (tangents[1].defined()) {
      const Tensor own_part = Slopes::times(tangents[1].to(slopes.wide), slopes.of_initial);
      sum = sum.defined() ? sum + own_part : own_part.clone();
    }
    return slopes.divided(sum).to(dtype);
  };
  Tensors saved = groups.to_save();
  if (fold.kind > GroupFold::Mean) {
    saved.push_back(self);
    saved.push_back(includes_initial ? initial.value() : Tensor());
  }
  attach_derivatives(result, {"ThopsGroupTotalBackward",
                              {self, initial.value_or(Tensor())},
                              saved,
                              fold.kind >= GroupFold::Min,
                              backward,
                              tangent,
                              {groups.dim, kind, parameter, includes_initial, has_initial}});
  return result;
}

Tensor total_vmap(const Tensor& self, const Grouping& groups, int64_t kind,
                  const at::Scalar& parameter, bool includes_initial,
                  const OptionalTensor& initial) {
  return GroupedBatch(self, groups, initial)
      .run([&](const Tensor& input, const Grouping& own, const OptionalTensor& start) {
        return kTotal(input, own, kind, parameter, includes_initial, start);
      });
}

}  // namespace

Tensor total(const Tensor& input, const Grouping& groups, const Total& fold,
             const OptionalTensor& initial) {
  return kTotal(input, groups, static_cast<int64_t>(fold.kind), fold.parameter,
                fold.includes_initial, initial);
}

void total_in_place(const Tensor& input, const Grouping& groups, const Total& fold,
                    const Tensor& initial) {
  check_total(input, groups, fold, initial);
  run_total(input, groups, fold, initial, initial);
}

std::pair<Tensor, Tensor> exponentials(const Tensor& input, const Grouping& groups) {
  const Tensor peaks = total(input.detach(), groups, {GroupFold::Max});
  const std::string cast = name_in_programs(at::toOpMathType(input.scalar_type()));
  return {fused(c10::str("x, peak -> exp(", cast, "(x) - where(peak == -inf, 0, peak))"),
                {input, spread(peaks, groups, input.sym_size(groups.dim))})[0],
          peaks};
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kTotal.define_with<total_autograd, total_vmap>(library);
}

}  // namespace thops::ops
