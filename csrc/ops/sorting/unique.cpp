#include "core/sorting/unique.h"

#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/where.h>

#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/device.h"
#include "ops/support/reduction_rules.h"
#include "thops/sorting.h"

namespace thops {

using at::Tensor;
using UniqueResults = std::tuple<Tensor, Tensor, Tensor, Tensor>;

namespace ops {
namespace {

constexpr char kUniqueName[] = "unique";

struct DistinctParts {
  Tensor values, inverse, counts, firsts, found;

  // Without `with_inverse`, that is empty.
  DistinctParts(const Tensor& like, c10::SymIntArrayRef shape, const c10::SymInt& capacity,
                bool with_inverse)
      : values(empty_on_device_of(like, capacity, like.scalar_type())),
        inverse(with_inverse ? empty_on_device_of(like, shape, at::kLong)
                             : empty_on_device_of(like, c10::SymInt(0), at::kLong)),
        counts(empty_on_device_of(like, capacity, at::kLong)),
        firsts(empty_on_device_of(like, capacity, at::kLong)),
        found(empty_on_device_of(like, {}, at::kLong)) {}

  // Of contiguous keys, of which there is at least one.
  void fill(const Tensor& keys, bool pads, bool may_wait, const uint32_t* only_if = nullptr) const {
    run_kernel(keys.device(),
               UniqueProblem{
                   .data = keys.const_data_ptr(),
                   .dtype = real_dtype(kUniqueName, keys),
                   .length = keys.numel(),
                   .capacity = values.numel(),
                   .pads = pads,
                   .values = values.mutable_data_ptr(),
                   .firsts = firsts.mutable_data_ptr<int64_t>(),
                   .counts = counts.mutable_data_ptr<int64_t>(),
                   .inverse = inverse.numel() != 0 ? inverse.mutable_data_ptr<int64_t>() : nullptr,
                   .found = found.mutable_data_ptr<int64_t>(),
                   .only_if = only_if,
                   .may_wait = may_wait});
  }
};

// A number for each row of a contiguous matrix, in the order of the rows. On a GPU, each round
// halves them. The host cannot know whether packing has made those rounds needless, so it queues
// them behind a flag.
Tensor keys_of_rows(Tensor rows) {
  if (rows.size(1) == 0) return rows.new_zeros({rows.size(0)}, at::kByte);
  if (rows.size(1) == 1) return rows;
  const DType dtype = real_dtype(kUniqueName, rows);
  const Tensor keys = empty_on_device_of(rows, c10::SymInt(rows.size(0)), at::kUInt64);
  const Tensor flag = empty_on_device_of(rows, {}, at::kUInt32);
  JoinProblem problem{rows.const_data_ptr(), dtype,        width_of(dtype),
                      rows.size(0),          rows.size(1), keys.mutable_data_ptr<uint64_t>()};
  if (rows.is_cpu()) {
    run_kernel(rows.device(), problem);
    return keys;
  }
  if (problem.columns <= kMostPackedColumns) {
    problem.packs = true;
    problem.is_too_wide = flag.mutable_data_ptr<uint32_t>();
    run_kernel(rows.device(), problem);
    if (problem.words_per_row() == 1) return keys;
    problem.packs = false;
  }
  while (problem.columns > 1) {
    if (problem.key_bytes == 8) {
      const DistinctParts ranks(rows, rows.sym_sizes(), 0, /*with_inverse=*/true);
      ranks.fill(rows, /*pads=*/false, /*may_wait=*/false, problem.is_too_wide);
      rows = ranks.inverse;
      problem.key_bytes = 4;
      problem.dtype = DType::UInt64;
    }
    const int64_t width = problem.words_per_row();
    const Tensor words =
        width == 1 ? keys : empty_on_device_of(rows, {problem.rows, width}, at::kUInt64);
    problem.data = rows.const_data_ptr();
    problem.words = words.mutable_data_ptr<uint64_t>();
    run_kernel(rows.device(), problem);
    rows = words;
    problem.dtype = DType::UInt64;
    problem.key_bytes = 8;
    problem.columns = width;
  }
  return keys;
}

// The values, inverse, counts, first positions and number of the distinct elements. For slices
// along `dim`, the values are left empty. Without `pads`, entries past that number are not
// initialised.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> distinct_compute(const Tensor& self,
                                                                    std::optional<int64_t> dim,
                                                                    c10::SymInt capacity, bool pads,
                                                                    bool with_inverse) {
  Reduction(kUniqueName, self, std::nullopt, /*keepdim=*/false).check_length_limit();
  TORCH_CHECK_VALUE(TORCH_GUARD_OR_TRUE(capacity.sym_ge(0)), "thops::unique(): size is ", capacity,
                    ", but must be 0 or more");
  TORCH_CHECK_INDEX(!dim || self.dim() > 0, "thops::unique(): dim is ", dim.value_or(0),
                    ", but a 0-dim input has no slices");
  if (dim) dim = wrap_dim(kUniqueName, *dim, self.dim());
  const c10::SymIntArrayRef shape = dim ? self.sym_sizes().slice(*dim, 1) : self.sym_sizes();
  Tensor keys = self;
  if (!self.is_meta()) {
    const int64_t count = dim ? self.size(*dim) : self.numel();
    TORCH_CHECK_VALUE(count > 0 || capacity == 0, "thops::unique(): size is ", capacity,
                      ", but must be 0 for an input with no value to repeat");
    keys = dim && count > 0
               ? keys_of_rows(dense(self.movedim(*dim, 0)).view({count, self.numel() / count}))
               : dense(self);
  }
  DistinctParts parts(keys, shape, capacity, with_inverse);
  if (!self.is_meta())
    keys.numel() == 0 ? void(parts.found.zero_()) : parts.fill(keys, pads, /*may_wait=*/!pads);
  if (dim) parts.values = empty_on_device_of(self, c10::SymInt(0), self.scalar_type());
  return {parts.values, parts.inverse, parts.counts, parts.firsts, parts.found};
}

constexpr Operator<distinct_compute> kDistinct(
    "_distinct(Tensor self, int? dim, SymInt capacity, bool pads, bool with_inverse) -> "
    "(Tensor, Tensor, Tensor, Tensor, Tensor)");

auto distinct_autograd(const Tensor& self, std::optional<int64_t> dim, c10::SymInt capacity,
                       bool pads, bool with_inverse) {
  return below_autograd(
      [&] { return kDistinct(self, dim, std::move(capacity), pads, with_inverse); });
}

auto distinct_vmap(const Tensor& self, std::optional<int64_t> dim, c10::SymInt capacity, bool pads,
                   bool with_inverse) {
  const VmapInput batch(self);
  if (!batch.is_batched()) return kDistinct(self, dim, std::move(capacity), pads, with_inverse);
  TORCH_CHECK(pads, "thops::unique(): under vmap, size must be given");
  return batch.wrap(stack_samples(kUniqueName, batch.physical().size(0), 0, [&](int64_t sample) {
    return kDistinct(batch.physical()[sample], dim, capacity, pads, with_inverse);
  }));
}

// index_select for every dtype. True bools become the byte 1.
Tensor copies_at(const Tensor& self, int64_t dim, const Tensor& positions) {
  if (self.scalar_type() == at::kBool)
    return self.view(at::kByte).index_select(dim, positions).clamp_max(1).view(at::kBool);
  if (self.is_floating_point() || self.element_size() == 1)
    return self.index_select(dim, positions);
  const at::ScalarType same_width =
      self.element_size() == 2 ? at::kShort : (self.element_size() == 4 ? at::kInt : at::kLong);
  return self.view(same_width).index_select(dim, positions).view(self.scalar_type());
}

UniqueResults unique_composite(const Tensor& self, bool /*sorted*/, bool return_inverse,
                               bool return_counts, std::optional<int64_t> dim, bool return_index,
                               std::optional<c10::SymInt> size) {
  const bool has_slices = dim && self.dim() > 0;
  const int64_t along = has_slices ? wrap_dim(kUniqueName, *dim, self.dim()) : 0;
  const bool is_fixed = size.has_value();
  auto [values, inverse, counts, firsts, found] = kDistinct(
      self, dim, std::move(size).value_or(has_slices ? self.sym_size(along) : self.sym_numel()),
      is_fixed, return_inverse);
  const bool gathers =
      dim || wants_derivative(self) || (self.is_floating_point() && at::isTensorSubclassLike(self));
  if (!is_fixed) {
    const c10::SymInt count = found.item().toSymInt();
    // A traced graph has to be told these bounds.
    count.sym_ge(0).expect_true(__FILE__, __LINE__);
    count.sym_le(firsts.sym_size(0)).expect_true(__FILE__, __LINE__);
    // A copy lets go of the memory that was not needed, where that is much of it.
    const auto cut = [&](Tensor& part) {
      const bool is_nearly_full = TORCH_GUARD_OR_FALSE((count * 8).sym_ge(part.sym_size(0) * 7));
      part = part.slice_symint(0, 0, count);
      part = is_nearly_full ? part : part.clone();
    };
    if (!gathers) cut(values);
    if (return_counts) cut(counts);
    if (return_index || gathers) cut(firsts);
  }
  if (gathers) values = copies_at(dim ? self : self.reshape(-1), along, firsts);
  if (gathers && is_fixed && self.is_floating_point()) {
    // The gradients of the repeats would meet in no fixed order.
    at::DimVector shape(values.dim(), 1);
    shape[along] = -1;
    values = at::where((counts > 0).view(shape), values, values.detach());
  }
  const auto if_wanted = [](bool is_wanted, const Tensor& part) {
    return is_wanted ? part : part.new_empty({0});
  };
  return {values, inverse, if_wanted(return_counts, counts), if_wanted(return_index, firsts)};
}

constexpr Operator<unique_composite> kUnique(
    "unique(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False, "
    "int? dim=None, *, bool return_index=False, SymInt? size=None) -> "
    "(Tensor values, Tensor inverse, Tensor counts, Tensor index)");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kDistinct.define_kernel(library, distinct_autograd, distinct_vmap);
  kUnique.define_composite(library);
}

}  // namespace ops

UniqueResults unique(const Tensor& self, bool sorted, bool return_inverse, bool return_counts,
                     std::optional<int64_t> dim, bool return_index, std::optional<int64_t> size) {
  return ops::kUnique(self, sorted, return_inverse, return_counts, dim, return_index, size);
}

}  // namespace thops
