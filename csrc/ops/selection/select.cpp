// median, nanmedian, kthvalue and topk: the order statistics that return elements and their
// indices.
#include "core/primitives/select.h"

#include "core/selection/topk.h"
#include "ops/selection/elements.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/reduction_rules.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;
using Selection = std::tuple<Tensor, Tensor>;

namespace ops {
namespace {

Selection select_elements(SelectionInput& input, RankRule rule, bool ignore_nan,
                          const c10::SymInt& k) {
  const Reduction& reduction = input.reduction();
  reduction.check_length_limit();
  Tensor values = reduction.empty_result(input.like().scalar_type());
  Tensor indices = reduction.empty_result(at::kLong);
  if (reduction.has_work()) {
    const SelectProblem problem{
        .input = input.slices(),
        .rule = rule,
        .ignore_nan = ignore_nan,
        .rank = k.expect_int() - 1,
        .values = values.mutable_data_ptr(),
        .indices = indices.mutable_data_ptr<int64_t>(),
    };
    run_kernel(values.device(), problem);
  }
  return {std::move(values), std::move(indices)};
}

void check_k(const char* op, const c10::SymInt& k, int64_t lowest, const c10::SymInt& length) {
  TORCH_SYM_CHECK(k.sym_ge(lowest).sym_and(k.sym_le(length)), "thops::", op, "(): k is ", k,
                  ", but must be in [", lowest, ", ", length, "], the size of dim");
}

constexpr const char* median_name(bool ignore_nan) {
  return ignore_nan ? "nanmedian" : "median";
}

template <bool IgnoreNan>
Selection median_compute(const Elements& elements, int64_t dim, bool keepdim) {
  SelectionInput input(median_name(IgnoreNan), elements, dim, keepdim);
  input.reduction().check_not_empty();
  return select_elements(input, RankRule::Median, IgnoreNan, 1);
}

Selection kthvalue_compute(const Elements& elements, c10::SymInt k, int64_t dim, bool keepdim) {
  SelectionInput input("kthvalue", elements, dim, keepdim);
  input.reduction().check_not_empty();
  check_k("kthvalue", k, 1, input.reduction().length());
  return select_elements(input, RankRule::Kth, /*ignore_nan=*/false, k);
}

// The results are sorted either way: an unspecified order would be a different one on each device.
Selection topk_compute(const Elements& elements, c10::SymInt k, int64_t dim, bool largest,
                       bool /*sorted*/) {
  SelectionInput input("topk", elements, dim, /*keepdim=*/true);
  const Reduction& reduction = input.reduction();
  const Tensor& like = input.like();
  reduction.check_length_limit();
  check_k("topk", k, 0, reduction.length());
  // As in torch, a 0-dim input gives 0-dim results even for k = 0.
  const c10::SymInt kept = like.dim() == 0 ? 1 : k;
  c10::SymDimVector sizes = reduction.result_sizes();
  if (like.dim() > 0) sizes[wrap_dim("topk", dim, like.dim())] = kept;
  Tensor values = empty_on_device_of(like, sizes, like.scalar_type());
  Tensor indices = empty_on_device_of(like, sizes, at::kLong);
  if (reduction.has_work() && kept > 0) {
    const TopKProblem problem{
        .input = input.slices(kept.expect_int()),
        .k = kept.expect_int(),
        .largest = largest,
        .values = values.mutable_data_ptr(),
        .indices = indices.mutable_data_ptr<int64_t>(),
    };
    run_kernel(like.device(), problem);
  }
  return {std::move(values), std::move(indices)};
}

constexpr Operator<FormsOf<median_compute<false>>::plain> kMedian(
    "median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<FormsOf<median_compute<true>>::plain> kNanMedian(
    "nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
constexpr Operator<FormsOf<kthvalue_compute>::plain> kKthValue(
    "kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> "
    "(Tensor values, Tensor indices)");
constexpr Operator<FormsOf<topk_compute>::plain> kTopK(
    "topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> "
    "(Tensor values, Tensor indices)");

constexpr Operator<FormsOf<median_compute<false>>::of_pieces> kMedianOfPieces(
    "_median_of(Tensor[] pieces, bool magnitude, int dim, bool keepdim) -> (Tensor, Tensor)");
constexpr Operator<FormsOf<median_compute<true>>::of_pieces> kNanMedianOfPieces(
    "_nanmedian_of(Tensor[] pieces, bool magnitude, int dim, bool keepdim) -> (Tensor, Tensor)");
constexpr Operator<FormsOf<kthvalue_compute>::of_pieces> kKthValueOfPieces(
    "_kthvalue_of(Tensor[] pieces, bool magnitude, SymInt k, int dim, bool keepdim) -> "
    "(Tensor, Tensor)");
constexpr Operator<FormsOf<topk_compute>::of_pieces> kTopKOfPieces(
    "_topk_of(Tensor[] pieces, bool magnitude, SymInt k, int dim, bool largest, bool sorted) -> "
    "(Tensor, Tensor)");

Selection topk_autograd(const Tensor& self, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return differentiate_selection(self, dim, /*keepdim=*/true,
                                 [&] { return kTopK(self, k, dim, largest, sorted); });
}

Selection topk_vmap(const Tensor& self, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return vmap_reduction("topk", self, dim, /*keepdim=*/true,
                        [&](const Tensor& x, int64_t d, bool keep) {
                          if (keep) return kTopK(x, k, d, largest, sorted);
                          check_k("topk", k, 0, 1);
                          const auto [values, indices] = kTopK(x, 1, d, largest, sorted);
                          return Selection(values.squeeze(d), indices.squeeze(d));
                        });
}

// A selection's two operators, and the rules of the second.
template <const auto& Plain, const auto& OfPieces,
          class Signature = typename std::decay_t<decltype(Plain)>::Signature>
struct Selector;

template <const auto& Plain, const auto& OfPieces, class... Rest>
struct Selector<Plain, OfPieces, Selection(const Tensor&, Rest...)> {
  static Selection call(const Elements& elements, Rest... rest) {
    return elements.is_plain() ? Plain(elements.pieces[0], rest...)
                               : OfPieces(elements.pieces, elements.takes_magnitudes, rest...);
  }

  static void define(torch::Library& library) {
    OfPieces.define_kernel(library, autograd, of_made);
  }

 private:
  static Selection of_made(at::TensorList pieces, bool magnitude, Rest... rest) {
    return Plain(Elements{pieces, magnitude}.made(), rest...);
  }

  static Selection autograd(at::TensorList pieces, bool magnitude, Rest... rest) {
    const Elements elements{pieces, magnitude};
    if (elements.has_tangent()) return of_made(pieces, magnitude, rest...);
    Selection results = below_autograd([&] { return OfPieces(pieces, magnitude, rest...); });
    if (std::ranges::none_of(pieces, wants_derivative)) return results;
    const auto& [values, indices] = results;
    const Tensor input = elements.stand_in();
    attach_selection(values, input, std::get<Plain.position_of("dim") - 1>(std::tie(rest...)),
                     indices,
                     /*keepdim=*/values.dim() == input.dim());
    return results;
  }
};

template <bool IgnoreNan>
using Median = std::conditional_t<IgnoreNan, Selector<kNanMedian, kNanMedianOfPieces>,
                                  Selector<kMedian, kMedianOfPieces>>;
using KthValue = Selector<kKthValue, kKthValueOfPieces>;
using TopK = Selector<kTopK, kTopKOfPieces>;

template <bool IgnoreNan>
Tensor median_of_list(at::TensorList tensors, bool magnitude) {
  const char* op = median_name(IgnoreNan);
  const Tensors pieces = checked_pieces(op, tensors);
  const Elements elements{pieces, magnitude};
  if (std::ranges::any_of(pieces, [](const Tensor& piece) {
        return TORCH_GUARD_OR_TRUE(piece.sym_numel().sym_ne(0));
      }))
    return std::get<0>(Median<IgnoreNan>::call(elements, 0, /*keepdim=*/false));
  const Tensor empty = elements.made();
  TORCH_CHECK(empty.is_floating_point(), "thops::", op, "(): input is empty, and its dtype ",
              empty.scalar_type(), " has no NaN to return");
  return empty.mean();  // NaN, in the autograd graph
}

template <bool IgnoreNan>
Tensor median_of_all(const Tensor& self, bool magnitude) {
  return median_of_list<IgnoreNan>(self, magnitude);
}

template <bool IgnoreNan>
Selection median_through(const Tensor& self, at::IntArrayRef dim, bool keepdim, bool magnitude) {
  const MergedDims merged(median_name(IgnoreNan), self, dim, keepdim);
  return merged.restore(
      Median<IgnoreNan>::call({merged.input(), magnitude}, -1, /*keepdim=*/false));
}

Selection kthvalue_through(const Tensor& self, c10::SymInt k, at::IntArrayRef dim, bool keepdim,
                           bool magnitude) {
  const MergedDims merged("kthvalue", self, dim, keepdim);
  return merged.restore(
      KthValue::call({merged.input(), magnitude}, std::move(k), -1, /*keepdim=*/false));
}

Selection kthvalue_of_list(at::TensorList tensors, c10::SymInt k, bool magnitude) {
  return KthValue::call({checked_pieces("kthvalue", tensors), magnitude}, std::move(k), 0,
                        /*keepdim=*/false);
}

Selection topk_through(const Tensor& self, c10::SymInt k, at::IntArrayRef dim, bool largest,
                       bool sorted, bool magnitude) {
  if (dim.size() == 1) return TopK::call({self, magnitude}, std::move(k), dim[0], largest, sorted);
  const MergedDims merged("topk", self, dim, /*keepdim=*/false);
  const auto [values, indices] = TopK::call({self.dim() == 0 ? self : merged.input(), magnitude},
                                            std::move(k), -1, largest, sorted);
  return {values.movedim(-1, merged.first_dim()).contiguous(),
          indices.movedim(-1, merged.first_dim()).contiguous()};
}

Selection topk_of_list(at::TensorList tensors, c10::SymInt k, bool largest, bool sorted,
                       bool magnitude) {
  return TopK::call({checked_pieces("topk", tensors), magnitude}, std::move(k), 0, largest, sorted);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  define_selection<kMedian>(library);
  define_selection<kNanMedian>(library);
  define_selection<kKthValue>(library);
  kTopK.define_kernel(library, topk_autograd, topk_vmap);
  Median<false>::define(library);
  Median<true>::define(library);
  KthValue::define(library);
  TopK::define(library);

  define_composite(library, "median(Tensor self) -> Tensor",
                   kWithoutMagnitude<median_of_all<false>>);
  define_composite(library, "nanmedian(Tensor self) -> Tensor",
                   kWithoutMagnitude<median_of_all<true>>);
  define_composite(
      library,
      "median.dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      kWithoutMagnitude<median_through<false>>);
  define_composite(library,
                   "nanmedian.dims(Tensor self, int[] dim, bool keepdim=False) -> "
                   "(Tensor values, Tensor indices)",
                   kWithoutMagnitude<median_through<true>>);
  define_composite(library,
                   "kthvalue.dims(Tensor self, SymInt k, int[] dim, bool keepdim=False) -> "
                   "(Tensor values, Tensor indices)",
                   kWithoutMagnitude<kthvalue_through>);
  define_composite(
      library,
      "topk.dims(Tensor self, SymInt k, int[] dim, bool largest=True, bool sorted=True) -> "
      "(Tensor values, Tensor indices)",
      kWithoutMagnitude<topk_through>);

  define_composite(library, "median.magnitude(Tensor self, *, bool magnitude) -> Tensor",
                   median_of_all<false>);
  define_composite(library, "nanmedian.magnitude(Tensor self, *, bool magnitude) -> Tensor",
                   median_of_all<true>);
  define_composite(library,
                   "median.dims_magnitude(Tensor self, int[1] dim, bool keepdim=False, *, "
                   "bool magnitude) -> (Tensor values, Tensor indices)",
                   median_through<false>);
  define_composite(library,
                   "nanmedian.dims_magnitude(Tensor self, int[1] dim, bool keepdim=False, *, "
                   "bool magnitude) -> (Tensor values, Tensor indices)",
                   median_through<true>);
  define_composite(
      library,
      "kthvalue.magnitude(Tensor self, SymInt k, int[1] dim=-1, bool keepdim=False, *, "
      "bool magnitude) -> (Tensor values, Tensor indices)",
      kthvalue_through);
  define_composite(library,
                   "topk.magnitude(Tensor self, SymInt k, int[1] dim=-1, bool largest=True, "
                   "bool sorted=True, *, bool magnitude) -> (Tensor values, Tensor indices)",
                   topk_through);

  define_composite(library, "median.tensors(Tensor[] tensors, *, bool magnitude=False) -> Tensor",
                   median_of_list<false>);
  define_composite(library,
                   "nanmedian.tensors(Tensor[] tensors, *, bool magnitude=False) -> Tensor",
                   median_of_list<true>);
  define_composite(library,
                   "kthvalue.tensors(Tensor[] tensors, SymInt k, *, bool magnitude=False) -> "
                   "(Tensor values, Tensor indices)",
                   kthvalue_of_list);
  define_composite(library,
                   "topk.tensors(Tensor[] tensors, SymInt k, *, bool largest=True, "
                   "bool sorted=True, bool magnitude=False) -> (Tensor values, Tensor indices)",
                   topk_of_list);
}

}  // namespace ops

Tensor median(const Tensor& self) {
  return ops::median_of_all<false>(self, /*magnitude=*/false);
}

Tensor nanmedian(const Tensor& self) {
  return ops::median_of_all<true>(self, /*magnitude=*/false);
}

Selection median(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::kMedian(self, dim, keepdim);
}

Selection nanmedian(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::kNanMedian(self, dim, keepdim);
}

Selection kthvalue(const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  return ops::kKthValue(self, k, dim, keepdim);
}

Selection topk(const Tensor& self, int64_t k, int64_t dim, bool largest, bool sorted) {
  return ops::kTopK(self, k, dim, largest, sorted);
}

Selection median(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return median(self, dim, keepdim, /*magnitude=*/false);
}

Selection nanmedian(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return nanmedian(self, dim, keepdim, /*magnitude=*/false);
}

Selection kthvalue(const Tensor& self, int64_t k, at::IntArrayRef dim, bool keepdim) {
  return kthvalue(self, k, dim, keepdim, /*magnitude=*/false);
}

Selection topk(const Tensor& self, int64_t k, at::IntArrayRef dim, bool largest, bool sorted) {
  return topk(self, k, dim, largest, sorted, /*magnitude=*/false);
}

Selection median(const Tensor& self, at::IntArrayRef dim, bool keepdim, bool magnitude) {
  return ops::median_through<false>(self, dim, keepdim, magnitude);
}

Selection nanmedian(const Tensor& self, at::IntArrayRef dim, bool keepdim, bool magnitude) {
  return ops::median_through<true>(self, dim, keepdim, magnitude);
}

Selection kthvalue(const Tensor& self, int64_t k, at::IntArrayRef dim, bool keepdim,
                   bool magnitude) {
  return ops::kthvalue_through(self, k, dim, keepdim, magnitude);
}

Selection topk(const Tensor& self, int64_t k, at::IntArrayRef dim, bool largest, bool sorted,
               bool magnitude) {
  return ops::topk_through(self, k, dim, largest, sorted, magnitude);
}

Tensor median(const std::vector<Tensor>& tensors, bool magnitude) {
  return ops::median_of_list<false>(tensors, magnitude);
}

Tensor nanmedian(const std::vector<Tensor>& tensors, bool magnitude) {
  return ops::median_of_list<true>(tensors, magnitude);
}

Selection kthvalue(const std::vector<Tensor>& tensors, int64_t k, bool magnitude) {
  return ops::kthvalue_of_list(tensors, k, magnitude);
}

Selection topk(const std::vector<Tensor>& tensors, int64_t k, bool largest, bool sorted,
               bool magnitude) {
  return ops::topk_of_list(tensors, k, largest, sorted, magnitude);
}

}  // namespace thops
