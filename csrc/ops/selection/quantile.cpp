// quantile and nanquantile. Their overloads only shape arguments and results around `_quantile`.
#include "core/primitives/select.h"
#include "ops/selection/elements.h"
#include "ops/selection/quantile_derivatives.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/fractions.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/order_statistics.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

constexpr const char* op_name(bool ignore_nan) {
  return ignore_nan ? "nanquantile" : "quantile";
}

// The fractions are `q`, 1-D and float64, if given; else `q_list`.
QuantileParts parts_compute(const Elements& elements, const std::optional<Tensor>& q,
                            at::ArrayRef<double> q_list, int64_t dim,
                            std::string_view interpolation, bool ignore_nan, bool with_positions) {
  const char* op = op_name(ignore_nan);
  SelectionInput input(op, elements, dim, /*keepdim=*/false);
  const Reduction& reduction = input.reduction();
  const Tensor& self = input.like();
  TORCH_CHECK(TORCH_GUARD_OR_TRUE(reduction.length().sym_ne(0)), "thops::", op,
              "(): input is empty along dim, but its slices must be non-empty");
  reduction.check_length_limit();
  const QuantileResults results(op, self, reduction.result_sizes(), q, q_list, interpolation,
                                with_positions);
  if (reduction.has_work() && results.values.numel() > 0) {
    SelectProblem problem = results.problem();
    problem.input = input.slices();
    problem.ignore_nan = ignore_nan;
    run_kernel(self.device(), problem);
  }
  return {results.values, results.indices, results.next_indices, results.weights, results.slopes};
}

constexpr Operator<FormsOf<parts_compute>::plain> kParts(
    "_quantile(Tensor self, Tensor? q, float[] q_list, int dim, str interpolation, "
    "bool ignore_nan, bool with_positions) -> (Tensor, Tensor, Tensor, Tensor, Tensor)");

constexpr Operator<FormsOf<parts_compute>::of_pieces> kPartsOfPieces(
    "_quantile_of(Tensor[] pieces, bool magnitude, Tensor? q, float[] q_list, int dim, "
    "str interpolation, bool ignore_nan, bool with_positions) -> (Tensor, Tensor, Tensor, Tensor, "
    "Tensor)");

QuantileParts parts_autograd(const Tensor& self, const std::optional<Tensor>& q,
                             at::ArrayRef<double> q_list, int64_t dim,
                             std::string_view interpolation, bool ignore_nan, bool with_positions) {
  const bool differentiate = wants_derivative(self) || (q && wants_derivative(*q));
  QuantileParts parts = below_autograd([&] {
    return kParts(self, q, q_list, dim, interpolation, ignore_nan, with_positions || differentiate);
  });
  if (differentiate) attach_quantiles(parts, self, q.value_or(Tensor()), dim);
  return parts;
}

QuantileParts parts_vmap(const Tensor& self, const std::optional<Tensor>& q,
                         at::ArrayRef<double> q_list, int64_t dim, std::string_view interpolation,
                         bool ignore_nan, bool with_positions) {
  const VmapInput batch(self);
  TORCH_CHECK_NOT_IMPLEMENTED(!q || !VmapInput(*q).is_batched(), "thops::", op_name(ignore_nan),
                              "(): vmap over q is not supported; pass all fractions as one 1-D q");
  const QuantileParts parts = kParts(batch.physical(), q, q_list, dim + batch.is_batched(),
                                     interpolation, ignore_nan, with_positions);
  return batch.is_batched() ? batch.wrap(parts, /*batch_dim=*/1) : parts;
}

QuantileParts parts_of_made(at::TensorList pieces, bool magnitude, const std::optional<Tensor>& q,
                            at::ArrayRef<double> q_list, int64_t dim,
                            std::string_view interpolation, bool ignore_nan, bool with_positions) {
  return kParts(Elements{pieces, magnitude}.made(), q, q_list, dim, interpolation, ignore_nan,
                with_positions);
}

QuantileParts parts_of_pieces_autograd(at::TensorList pieces, bool magnitude,
                                       const std::optional<Tensor>& q, at::ArrayRef<double> q_list,
                                       int64_t dim, std::string_view interpolation, bool ignore_nan,
                                       bool with_positions) {
  const Elements elements{pieces, magnitude};
  if (elements.has_tangent() || (q && wants_derivative(*q)))
    return parts_of_made(pieces, magnitude, q, q_list, dim, interpolation, ignore_nan,
                         with_positions);
  const bool differentiate = std::ranges::any_of(pieces, wants_derivative);
  QuantileParts parts = below_autograd([&] {
    return kPartsOfPieces(pieces, magnitude, q, q_list, dim, interpolation, ignore_nan,
                          with_positions || differentiate);
  });
  if (differentiate) attach_quantiles(parts, elements.stand_in(), Tensor(), dim);
  return parts;
}

// `Q` is the q of one overload: a tensor, a number or a list. `kept_dims` are inserted at `dim`.
template <bool IgnoreNan, class Q>
Tensor quantiles_along(const Elements& elements, Q q, int64_t dim, int64_t kept_dims,
                       std::string_view interpolation) {
  const auto values_for = [&](const std::optional<Tensor>& tensor, at::ArrayRef<double> list) {
    return std::get<0>(
        elements.is_plain()
            ? kParts(elements.pieces[0], tensor, list, dim, interpolation, IgnoreNan, false)
            : kPartsOfPieces(elements.pieces, elements.takes_magnitudes, tensor, list, dim,
                             interpolation, IgnoreNan, false));
  };

  Tensor values;
  bool is_scalar = std::is_same_v<Q, double>;
  if constexpr (std::is_same_v<Q, const Tensor&>) {
    is_scalar = q.dim() == 0;
    values = values_for(fractions_of(op_name(IgnoreNan), q), {});
  } else {
    values = values_for(std::nullopt, q);
  }
  for (int64_t i = 0; i < kept_dims; ++i) values = values.unsqueeze(dim + 1);
  return is_scalar ? values.squeeze(0) : values;
}

template <bool IgnoreNan, class Q>
Tensor shaped_quantile(const Tensor& self, Q q, std::optional<int64_t> dim, bool keepdim,
                       std::string_view interpolation) {
  const int64_t along = dim ? wrap_dim(op_name(IgnoreNan), *dim, self.dim()) : 0;
  const Tensor input = dim && self.dim() > 0 ? self : self.reshape(-1);
  const int64_t kept_dims = keepdim ? self.dim() - input.dim() + 1 : 0;
  return quantiles_along<IgnoreNan, Q>({input}, q, along, kept_dims, interpolation);
}

template <bool IgnoreNan, class Q>
Tensor quantile_through(const Tensor& self, Q q, at::IntArrayRef dim, bool keepdim,
                        std::string_view interpolation, bool magnitude) {
  const MergedDims merged(op_name(IgnoreNan), self, dim, keepdim);
  const Tensor input = self.dim() > 0 ? merged.input() : self.reshape(-1);
  return merged.restore(
      quantiles_along<IgnoreNan, Q>({input, magnitude}, q, input.dim() - 1, 0, interpolation));
}

template <bool IgnoreNan, class Q>
Tensor quantile_of_list(at::TensorList tensors, Q q, std::string_view interpolation,
                        bool magnitude) {
  return quantiles_along<IgnoreNan, Q>({checked_pieces(op_name(IgnoreNan), tensors), magnitude}, q,
                                       0, 0, interpolation);
}

// Calls define(q's type, the word for it in an overload's name, its type in a schema).
template <class Define>
void for_each_kind_of_q(Define define) {
  define(std::type_identity<const Tensor&>(), "", "Tensor");
  define(std::type_identity<double>(), "scalar", "float");
  define(std::type_identity<at::ArrayRef<double>>(), "list", "float[]");
}

// torch.ops tries the overloads in the order of their definitions.
template <bool IgnoreNan>
void define_quantiles(torch::Library& library) {
  const auto define = [&](std::string_view kind, std::string_view form, const std::string& first,
                          const char* last, const auto& function) {
    const std::string overload = c10::str(kind, kind.empty() || form.empty() ? "" : "_", form);
    const std::string schema =
        c10::str(op_name(IgnoreNan), overload.empty() ? "" : ".", overload, "(", first,
                 ", *, str interpolation='linear'", last, ") -> Tensor");
    define_composite(library, schema.c_str(), function);
  };
  const auto along = [](const char* q, const char* dim) {
    return c10::str("Tensor self, ", q, " q, ", dim, ", bool keepdim=False");
  };
  for_each_kind_of_q([&]<class Q>(std::type_identity<Q>, const char* kind, const char* q) {
    define(kind, "", along(q, "int? dim=None"), "", shaped_quantile<IgnoreNan, Q>);
  });
  for_each_kind_of_q([&]<class Q>(std::type_identity<Q>, const char* kind, const char* q) {
    define(kind, "dims", along(q, "int[] dim"), "",
           kWithoutMagnitude<quantile_through<IgnoreNan, Q>>);
  });
  for_each_kind_of_q([&]<class Q>(std::type_identity<Q>, const char* kind, const char* q) {
    define(kind, "magnitude", along(q, "int[1] dim=[]"), ", bool magnitude",
           quantile_through<IgnoreNan, Q>);
    define(kind, "tensors", c10::str("Tensor[] tensors, ", q, " q"), ", bool magnitude=False",
           quantile_of_list<IgnoreNan, Q>);
  });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kParts.define_kernel(library, parts_autograd, parts_vmap);
  kPartsOfPieces.define_kernel(library, parts_of_pieces_autograd, parts_of_made);
  define_quantiles<false>(library);
  define_quantiles<true>(library);
}

}  // namespace ops

#define THOPS_DEFINE_QUANTILE(name, ignore_nan, Q)                                                \
  Tensor name(const Tensor& self, Q q, std::optional<int64_t> dim, bool keepdim,                  \
              std::string_view interpolation) {                                                   \
    return ops::shaped_quantile<ignore_nan, Q>(self, q, dim, keepdim, interpolation);             \
  }                                                                                               \
  template <class>                                                                                \
  Tensor name(const Tensor& self, Q q, at::IntArrayRef dim, bool keepdim,                         \
              std::string_view interpolation) {                                                   \
    return name(self, q, dim, keepdim, interpolation, /*magnitude=*/false);                       \
  }                                                                                               \
  Tensor name(const Tensor& self, Q q, at::IntArrayRef dim, bool keepdim,                         \
              std::string_view interpolation, bool magnitude) {                                   \
    return ops::quantile_through<ignore_nan, Q>(self, q, dim, keepdim, interpolation, magnitude); \
  }                                                                                               \
  Tensor name(const std::vector<Tensor>& tensors, Q q, std::string_view interpolation,            \
              bool magnitude) {                                                                   \
    return ops::quantile_of_list<ignore_nan, Q>(tensors, q, interpolation, magnitude);            \
  }                                                                                               \
  template Tensor name<>(const Tensor&, Q, at::IntArrayRef, bool, std::string_view);

THOPS_DEFINE_QUANTILE(quantile, false, const Tensor&)
THOPS_DEFINE_QUANTILE(quantile, false, double)
THOPS_DEFINE_QUANTILE(quantile, false, at::ArrayRef<double>)
THOPS_DEFINE_QUANTILE(nanquantile, true, const Tensor&)
THOPS_DEFINE_QUANTILE(nanquantile, true, double)
THOPS_DEFINE_QUANTILE(nanquantile, true, at::ArrayRef<double>)

}  // namespace thops
