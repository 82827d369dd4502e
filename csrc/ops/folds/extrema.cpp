// min, max, amin, amax, argmin and argmax: the folds that pick an element.
#include "ops/folds/derivatives.h"
#include "ops/folds/fold.h"
#include "ops/support/autograd.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/folds.h"

namespace thops {

using at::Tensor;
using Selection = std::tuple<Tensor, Tensor>;

namespace ops {
namespace {

template <FoldKind Kind>
struct Extreme {
  static constexpr const char* kName = Kind == FoldKind::Min ? "min" : "max";
  static constexpr const char* kArgName = Kind == FoldKind::Min ? "argmin" : "argmax";
  static constexpr const char* kValueName = Kind == FoldKind::Min ? "amin" : "amax";

  static Selection along(const Tensor& self, int64_t dim, bool keepdim) {
    static const auto handle = find_operator<decltype(along)>(kName, "dim");
    return handle.call(self, dim, keepdim);
  }

  static Tensor of_all(const Tensor& self) {
    static const auto handle = find_operator<decltype(of_all)>(kName);
    return handle.call(self);
  }

  static Tensor index(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
    static const auto handle = find_operator<decltype(index)>(kArgName);
    return handle.call(self, dim, keepdim);
  }

  static Selection through(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    static const auto handle = find_operator<decltype(through)>(kName, "dims");
    return handle.call(self, dim, keepdim);
  }

  static Tensor index_through(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    static const auto handle = find_operator<decltype(index_through)>(kArgName, "dims");
    return handle.call(self, dim, keepdim);
  }

  static Tensor value(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    static const auto handle = find_operator<decltype(value)>(kValueName);
    return handle.call(self, dim, keepdim);
  }

  static Selection find(const char* op, const Tensor& self, at::OptionalIntArrayRef dim,
                        bool keepdim, bool with_values, bool with_indices) {
    Reduction reduction(op, self, dim, keepdim);
    reduction.check_not_empty();
    Tensor values = with_values ? reduction.empty_result(self.scalar_type()) : Tensor();
    Tensor indices = with_indices ? reduction.empty_result(at::kLong) : Tensor();
    run_fold(reduction, self.device(), Kind, [&](FoldProblem& problem) {
      if (with_values) problem.values = values.mutable_data_ptr();
      if (with_indices) problem.indices = indices.mutable_data_ptr<int64_t>();
    });
    return {std::move(values), std::move(indices)};
  }

  static Selection along_compute(const Tensor& self, int64_t dim, bool keepdim) {
    return find(kName, self, dim, keepdim, /*with_values=*/true, /*with_indices=*/true);
  }

  static Selection along_autograd(const Tensor& self, int64_t dim, bool keepdim) {
    return differentiate_selection(self, dim, keepdim, [&] { return along(self, dim, keepdim); });
  }

  static Selection along_vmap(const Tensor& self, int64_t dim, bool keepdim) {
    return vmap_reduction(kName, self, dim, keepdim, along);
  }

  static void check_has_elements(const Tensor& self, const char* op = kName) {
    TORCH_CHECK(TORCH_GUARD_OR_TRUE(self.sym_numel().sym_ne(0)), "thops::", op,
                "(): input is empty, but must have an element when no dim is given");
  }

  static Tensor of_all_compute(const Tensor& self) {
    check_has_elements(self);
    return std::get<0>(
        find(kName, self, std::nullopt, false, /*with_values=*/true, /*with_indices=*/false));
  }

  static Tensor of_all_autograd(const Tensor& self) {
    if (!wants_derivative(self)) return below_autograd([&] { return of_all(self); });
    check_has_elements(self);
    // A DTensor cannot be flattened through a sharded dim. Going from the last dim to the first
    // finds the same element.
    const bool is_subclass = self.key_set().has(c10::DispatchKey::Python);
    Tensor rest = is_subclass && self.dim() > 0 ? self : self.reshape(-1);
    while (rest.dim() > 0) rest = std::get<0>(along(rest, -1, /*keepdim=*/false));
    return rest;
  }

  static Tensor of_all_vmap(const Tensor& self) {
    const VmapInput batch(self);
    if (!batch.is_batched()) return of_all(self);
    check_has_elements(self);
    return batch.wrap(std::get<0>(along(batch.flat(), 1, /*keepdim=*/false)));
  }

  static Tensor index_compute(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
    const at::IntArrayRef dims = dim ? at::IntArrayRef(*dim) : at::IntArrayRef();
    return std::get<1>(
        find(kArgName, self, dims, keepdim, /*with_values=*/false, /*with_indices=*/true));
  }

  static Tensor index_autograd(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
    return below_autograd([&] { return index(self, dim, keepdim); });
  }

  static Tensor index_vmap(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
    if (dim) return vmap_reduction(kArgName, self, *dim, keepdim, index);
    const VmapInput batch(self);
    if (!batch.is_batched()) return index(self, dim, keepdim);
    Tensor result = index(batch.flat(), 1, /*keepdim=*/false);
    while (keepdim && result.dim() <= self.dim()) result = result.unsqueeze(-1);
    return batch.wrap(result);
  }

  static Selection through_compute(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    return find(kName, self, dim, keepdim, /*with_values=*/true, /*with_indices=*/true);
  }

  static Selection through_autograd(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    if (!wants_derivative(self)) return below_autograd([&] { return through(self, dim, keepdim); });
    const MergedDims merged(kName, self, dim, keepdim);
    return merged.restore(along(merged.input(), -1, /*keepdim=*/false));
  }

  static Selection through_vmap(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    return vmap_fold(kName, self, dim, keepdim, through);
  }

  static Tensor index_through_compute(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    return std::get<1>(
        find(kArgName, self, dim, keepdim, /*with_values=*/false, /*with_indices=*/true));
  }

  static Tensor index_through_autograd(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    return below_autograd([&] { return index_through(self, dim, keepdim); });
  }

  static Tensor index_through_vmap(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    return vmap_fold(kArgName, self, dim, keepdim, index_through);
  }

  static Tensor value_compute(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    if (dim.empty()) check_has_elements(self, kValueName);
    return std::get<0>(
        find(kValueName, self, dim, keepdim, /*with_values=*/true, /*with_indices=*/false));
  }

  static Tensor value_autograd(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    Tensor result = below_autograd([&] { return value(self, dim, keepdim); });
    if (!wants_derivative(self)) return result;
    attach_fold_derivatives(result, "ThopsExtremumBackward", self, {self, dim, keepdim},
                            weigh_extremum);
    return result;
  }

  static Tensor value_vmap(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
    return vmap_fold(kValueName, self, dim, keepdim, value);
  }

  static void define(torch::Library& library) {
    const std::string name = kName;
    define_operator<along_compute, along_autograd, along_vmap>(
        library,
        name + ".dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
    define_operator<of_all_compute, of_all_autograd, of_all_vmap>(library,
                                                                  name + "(Tensor self) -> Tensor");
    define_operator<index_compute, index_autograd, index_vmap>(
        library, "arg" + name + "(Tensor self, int? dim=None, bool keepdim=False) -> Tensor");
    define_operator<through_compute, through_autograd, through_vmap>(
        library,
        name +
            ".dims(Tensor self, int[] dim, bool keepdim=False) -> (Tensor values, Tensor indices)");
    define_operator<index_through_compute, index_through_autograd, index_through_vmap>(
        library, "arg" + name + ".dims(Tensor self, int[] dim, bool keepdim=False) -> Tensor");
    define_operator<value_compute, value_autograd, value_vmap>(
        library, "a" + name + "(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor");
  }
};

using Min = Extreme<FoldKind::Min>;
using Max = Extreme<FoldKind::Max>;

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  Min::define(library);
  Max::define(library);
}

}  // namespace ops

Tensor min(const Tensor& self) {
  return ops::Min::of_all(self);
}

Tensor max(const Tensor& self) {
  return ops::Max::of_all(self);
}

Selection min(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::Min::along(self, dim, keepdim);
}

Selection max(const Tensor& self, int64_t dim, bool keepdim) {
  return ops::Max::along(self, dim, keepdim);
}

Tensor argmin(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return ops::Min::index(self, dim, keepdim);
}

Tensor argmax(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return ops::Max::index(self, dim, keepdim);
}

Selection min(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::Min::through(self, dim, keepdim);
}

template <class>
Tensor argmin(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::Min::index_through(self, dim, keepdim);
}
template Tensor argmin<>(const Tensor&, at::IntArrayRef, bool);

Tensor amin(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::Min::value(self, dim, keepdim);
}

Selection max(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::Max::through(self, dim, keepdim);
}

template <class>
Tensor argmax(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::Max::index_through(self, dim, keepdim);
}
template Tensor argmax<>(const Tensor&, at::IntArrayRef, bool);

Tensor amax(const Tensor& self, at::IntArrayRef dim, bool keepdim) {
  return ops::Max::value(self, dim, keepdim);
}

}  // namespace thops
