#include "ops/groups/grouping.h"

#include <ATen/TensorOperators.h>
#include <ATen/TensorUtils.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include "ops/groups/totals.h"
#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/device.h"
#include "thops/folds.h"
#include "thops/groups.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

void check_whole_numbers(std::string_view op, const char* name, const Tensor& list) {
  TORCH_CHECK(at::isIntegralType(list.scalar_type(), /*includeBool=*/false), "thops::", op,
              "(): ", name, " has dtype ", list.scalar_type(), ", but must have an integer one");
  TORCH_CHECK_INDEX(list.dim() == 1, "thops::", op, "(): ", name, " has ", list.dim(),
                    " dims, but must have 1");
}

void check_index(std::string_view op, const Tensor& index, const c10::SymInt& count) {
  check_whole_numbers(op, "index", index);
  TORCH_CHECK_VALUE(TORCH_GUARD_OR_TRUE(count.sym_ge(0)), "thops::", op, "(): count is ", count,
                    ", but must be 0 or more");
  for (const c10::SymInt& size : {count, index.sym_size(0)}) {
    TORCH_CHECK(size.maybe_as_int().value_or(0) <= kMostGroupedRows, "thops::", op, "(): got ",
                index.sym_size(0), " indices for ", count, " groups, but takes at most ",
                kMostGroupedRows, " of each");
  }
}

void check_ascending(std::string_view op, const Tensor& offsets, std::optional<int64_t> length) {
  const Tensor on_host = offsets.cpu().contiguous();
  const std::span list(on_host.const_data_ptr<int64_t>(), on_host.numel());
  TORCH_CHECK_INDEX(list[0] == 0, "thops::", op, "(): offsets start at ", list[0],
                    ", but must start at 0");
  const auto fall = std::ranges::is_sorted_until(list);
  TORCH_CHECK_INDEX(fall == list.end(), "thops::", op, "(): offsets fall from ", fall[-1], " to ",
                    fall[0], ", but must ascend");
  TORCH_CHECK_INDEX(!length || list.back() == *length, "thops::", op, "(): offsets end at ",
                    list.back(), ", but must end at the size of the input's dim, ",
                    length.value_or(0));
}

[[noreturn]] void refuse_stray(std::string_view op, int64_t group, int64_t count) {
  TORCH_CHECK_INDEX(false, "thops::", op, "(): index ", group, " is out of range for ", count,
                    " groups, as it must be at least 0 and below that");
}

// Sorts the `elements` if they are defined, and else the positions.
void sort_index(std::string_view op, const Tensor& given, const Tensor& elements,
                const Tensor& sorted, const Tensor& offsets) {
  const Tensor index = dense(given.scalar_type() == at::kInt ? given : given.to(at::kLong));
  int64_t stray = -1;
  const GroupingProblem problem{
      .index = index.const_data_ptr(),
      .has_wide_index = index.scalar_type() == at::kLong,
      .length = index.numel(),
      .count = offsets.numel() - 1,
      .elements = elements.defined() ? elements.const_data_ptr() : nullptr,
      .width = static_cast<int>(sorted.element_size()),
      .sorted = sorted.mutable_data_ptr(),
      .offsets = offsets.mutable_data_ptr<int64_t>(),
      .stray = &stray};
  run_kernel(index.device(), problem);
  if (stray >= 0) refuse_stray(op, problem.group_at(stray), problem.count);
}

// The order's int32 are the bits of unsigned positions.
std::tuple<Tensor, Tensor> plan_compute(const Tensor& index, c10::SymInt count, std::string_view op,
                                        bool checks) {
  check_index(op, index, count);
  const Tensor order = empty_on_device_of(index, index.sym_sizes(), at::kInt);
  const Tensor offsets = empty_on_device_of(index, count + 1, at::kLong);
  if (index.is_meta()) return {order, offsets};
  if (checks && !index.is_cpu() && index.numel() > 0) {
    for (const Tensor& extreme : {thops::amin(index), thops::amax(index)}) {
      const auto group = extreme.to(at::kLong).item<int64_t>();
      if (group < 0 || group >= count) refuse_stray(op, group, count.expect_int());
    }
  }
  sort_index(op, index, {}, order, offsets);
  return {order, offsets};
}

constexpr Operator<plan_compute> kPlan(
    "_plan_groups(Tensor index, SymInt count, str op, bool checks) -> (Tensor, Tensor)");

std::tuple<Tensor, Tensor> plan_vmap(const Tensor& index, c10::SymInt count, std::string_view op,
                                     bool checks) {
  const VmapInput batch(index);
  if (!batch.is_batched()) return kPlan(index, std::move(count), op, checks);
  return batch.wrap(stack_samples(op, batch.physical().size(0), 0, [&](int64_t sample) {
    return kPlan(batch.physical()[sample], count, op, checks);
  }));
}

c10::SymInt count_groups(std::string_view op, const Tensor& index,
                         std::optional<c10::SymInt> count) {
  check_whole_numbers(op, "index", index);
  if (count) return *std::move(count);
  if (TORCH_GUARD_OR_FALSE(index.sym_numel().sym_eq(0))) return 0;
  const c10::SymInt found =
      thops::amax(index).to(at::kLong).clamp(-1, kMostGroupedRows).item().toSymInt() + 1;
  // A traced graph has to be told this bound.
  found.sym_ge(0).expect_true(__FILE__, __LINE__);
  return found;
}

// What a Groups holds. The copy keeps it whole if the caller changes the index.
std::tuple<Tensor, Tensor, Tensor> groups_composite(const Tensor& index,
                                                    std::optional<c10::SymInt> count, bool check) {
  const Tensor own = index.to(index.scalar_type() == at::kInt ? at::kInt : at::kLong,
                              /*non_blocking=*/false, /*copy=*/true);
  const auto [order, offsets] =
      kPlan(own, count_groups("Groups", index, std::move(count)), "Groups", check);
  return {own, order, offsets};
}

Tensor offsets_composite(const Tensor& offsets, bool check) {
  check_whole_numbers("Groups", "offsets", offsets);
  TORCH_CHECK_VALUE(
      TORCH_GUARD_OR_TRUE(offsets.sym_size(0).sym_gt(0)),
      "thops::Groups(): offsets is empty, but must have one more than there are groups");
  Tensor own = offsets.to(at::kLong, /*non_blocking=*/false, /*copy=*/true);
  if (check) check_ascending("Groups", own, std::nullopt);
  return own;
}

constexpr Operator<groups_composite> kGroups(
    "_groups(Tensor index, SymInt? count, bool check) -> (Tensor, Tensor, Tensor)");
constexpr Operator<offsets_composite> kOffsets(
    "_group_offsets(Tensor offsets, bool check) -> Tensor");

Tensor spread_compute(const Tensor& self, const Grouping& groups, c10::SymInt length) {
  const int64_t dim = wrap_dim(groups.op.c_str(), groups.dim, self.dim());
  if (self.is_meta()) {
    c10::SymDimVector sizes(self.sym_sizes());
    sizes[dim] = std::move(length);
    return empty_on_device_of(self, sizes, self.scalar_type());
  }
  if (groups.index) {
    const Tensor& index = *groups.index;
    return self.index_select(dim, index.scalar_type() == at::kInt ? index : index.to(at::kLong))
        .contiguous();
  }
  const Tensor ends = groups.offsets.value().slice(0, 1).contiguous();
  const Tensor index = at::searchsorted(ends, at::arange(length.expect_int(), ends.options()),
                                        /*out_int32=*/false, /*right=*/true);
  return self.index_select(dim, index).contiguous();
}

constexpr GroupedOperator<spread_compute> kSpread("_spread_groups(Tensor self, " THOPS_GROUPING
                                                  ", SymInt length) -> Tensor");

Tensor spread_autograd(const Tensor& self, const Grouping& groups, c10::SymInt length) {
  Tensor result = below_autograd([&] { return kSpread(self, groups, length); });
  if (!wants_derivative(self)) return result;
  const auto backward = [dim = groups.dim, count = self.sym_size(groups.dim)](
                            const Tensor& grad, const Tensors& saved, const std::vector<bool>&) {
    return Tensors{total(grad, Grouping::saved(saved, dim, count), {GroupFold::Sum})};
  };
  const auto tangent = [&](const Tensors& tangents, const Tensors&) {
    return kSpread(tangents[0], groups, length);
  };
  attach_derivatives(result, {"ThopsSpreadGroupsBackward",
                              {self},
                              groups.to_save(),
                              false,
                              backward,
                              tangent,
                              {groups.dim}});
  return result;
}

Tensor spread_vmap(const Tensor& self, const Grouping& groups, c10::SymInt length) {
  return GroupedBatch(self, groups)
      .run([&](const Tensor& input, const Grouping& own, const OptionalTensor&) {
        return kSpread(input, own, length);
      });
}

int64_t grouped_dim(const char* op, const Tensor& input, int64_t dim) {
  TORCH_CHECK_INDEX(input.dim() > 0, "thops::", op,
                    "(): input has no dims, but must have one to group");
  return wrap_dim(op, dim, input.dim());
}

}  // namespace

Grouping Grouping::of_index(const char* op, const Tensor& input, int64_t dim, const Tensor& index,
                            std::optional<c10::SymInt> count) {
  return {
      grouped_dim(op, input, dim), index, {}, {}, count_groups(op, index, std::move(count)), op};
}

Grouping Grouping::of_plan(const char* op, const Tensor& input, int64_t dim,
                           const OptionalTensor& index, const OptionalTensor& order,
                           const Tensor& offsets) {
  check_whole_numbers(op, "offsets", offsets);
  return {grouped_dim(op, input, dim), index, order, offsets, offsets.sym_size(0) - 1, op};
}

Tensors Grouping::to_save() const {
  return {index.value_or(Tensor()), order.value_or(Tensor()), offsets.value_or(Tensor())};
}

Grouping Grouping::saved(const Tensors& saved, int64_t dim, const c10::SymInt& count) {
  const auto at = [&](int i) {
    return saved[i].defined() ? OptionalTensor(saved[i]) : std::nullopt;
  };
  return {dim, at(0), at(1), at(2), count, "group_reduce"};
}

Grouping Grouping::planned() const {
  Grouping groups = *this;
  if (!offsets) std::tie(groups.order, groups.offsets) = kPlan(index.value(), count, op, false);
  return groups;
}

Tensor Grouping::sizes(int64_t rank) const {
  const Tensor all = planned().offsets.value();
  Tensor sizes = all.slice(0, 1) - all.slice(0, 0, -1);
  for (int64_t inner = dim + 1; inner < rank; ++inner) sizes = sizes.unsqueeze(-1);
  return sizes;
}

void Grouping::check(const Tensor& input) const {
  real_dtype(op.c_str(), input);
  TORCH_CHECK_INDEX(dim == grouped_dim(op.c_str(), input, dim), "thops::", op, "(): dim is ", dim,
                    ", but must count from the front");
  TORCH_CHECK(index ? order.has_value() == offsets.has_value() : offsets && !order, "thops::", op,
              "(): groups must be an index, offsets, or both with their order");
  for (const OptionalTensor& part : {index, order, offsets}) {
    TORCH_CHECK(!part || part->device() == input.device(), "thops::", op, "(): groups are on ",
                part->device(), ", but must be on the input's device, ", input.device());
  }
  const c10::SymInt length = input.sym_size(dim);
  if (index) {
    check_index(op, *index, count);
    TORCH_CHECK(TORCH_GUARD_OR_TRUE(index->sym_size(0).sym_eq(length)), "thops::", op,
                "(): index has ", index->sym_size(0),
                " elements, but must have one for each of the ", length, " along dim ", dim);
  }
  if (input.is_meta() || !offsets) return;
  TORCH_CHECK(length <= kMostGroupedRows && count <= kMostGroupedRows, "thops::", op, "(): got ",
              length, " rows in ", count, " groups, but takes at most ", kMostGroupedRows,
              " of each");
  TORCH_CHECK(count >= 0 && offsets->scalar_type() == at::kLong && offsets->numel() == count + 1 &&
                  (!order || (order->scalar_type() == at::kInt && order->numel() == length)),
              "thops::", op, "(): the order and the offsets are not those of a Groups");
  TORCH_CHECK_INDEX(count > 0 || length == 0, "thops::", op, "(): there are no groups for the ",
                    length, " elements along dim ", dim);
  if (input.is_cpu()) check_ascending(op, *offsets, length.expect_int());
}

c10::SymDimVector Grouping::result_sizes(const Tensor& input) const {
  c10::SymDimVector sizes(input.sym_sizes());
  sizes[dim] = count;
  return sizes;
}

SortedRows::SortedRows(const Tensor& input, const Grouping& groups, bool needs_positions)
    : input_(input) {
  const at::IntArrayRef sizes = input.sizes();
  const at::DimVector shape = {c10::multiply_integers(sizes.slice(0, groups.dim)),
                               sizes[groups.dim],
                               c10::multiply_integers(sizes.slice(groups.dim + 1))};
  auto strides = at::detail::computeStride(sizes, input.strides(), shape);
  const bool moves_elements =
      !groups.offsets && !needs_positions && shape[0] * shape[2] == 1 && input.element_size() <= 4;
  if (!strides || (shape[2] > 1 && (*strides)[2] != 1) || moves_elements) {
    input_ = dense(input);
    strides = {shape[1] * shape[2], shape[2], 1};
  }
  if (groups.offsets) {
    offsets_ = dense(*groups.offsets);
    if (groups.order) order_ = dense(*groups.order);
  } else {
    offsets_ = empty_on_device_of(input, groups.count + 1, at::kLong);
    const Tensor sorted = empty_on_device_of(input, c10::SymInt(shape[1]),
                                             moves_elements ? input.scalar_type() : at::kInt);
    sort_index(groups.op, groups.index.value(), moves_elements ? input_ : Tensor(), sorted,
               offsets_);
    (moves_elements ? input_ : order_) = sorted;
  }
  rows_ = {
      .data = input_.const_data_ptr(),
      .dtype = real_dtype(groups.op.c_str(), input),
      .outers = shape[0],
      .length = shape[1],
      .inners = shape[2],
      .outer_stride = shape[0] > 1 ? (*strides)[0] : 0,
      .row_stride = shape[1] > 1 ? (*strides)[1] : 0,
      .count = groups.count.expect_int(),
      .order = order_.defined() ? static_cast<const uint32_t*>(order_.const_data_ptr()) : nullptr,
      .offsets = offsets_.const_data_ptr<int64_t>()};
}

Tensor spread(const Tensor& by_group, const Grouping& groups, const c10::SymInt& length) {
  return kSpread(by_group, groups, length);
}

GroupedBatch::GroupedBatch(const Tensor& input, const Grouping& groups,
                           const OptionalTensor& initial)
    : groups_(groups) {
  const OptionalTensor given[] = {input, initial, groups.index, groups.order, groups.offsets};
  for (int i = 0; i < kArguments; ++i) {
    if (given[i] && arguments_[i].emplace(*given[i]).is_batched()) batched_ = &*arguments_[i];
  }
}

GroupedBatch::GroupedBatch(const Tensor& input, const Grouping& groups)
    : GroupedBatch(input, groups, std::nullopt) {}

bool GroupedBatch::has_own_groups() const {
  return std::any_of(arguments_ + kIndex, arguments_ + kArguments,
                     [](const auto& each) { return each && each->is_batched(); });
}

OptionalTensor GroupedBatch::whole(Argument argument) const {
  const std::optional<VmapInput>& own = arguments_[argument];
  if (!own) return std::nullopt;
  if (batched_ == nullptr || own->is_batched()) return own->physical();
  c10::SymDimVector sizes(own->physical().sym_sizes());
  sizes.insert(sizes.begin(), batched_->physical().sym_size(0));
  return own->physical().expand_symint(sizes);
}

OptionalTensor GroupedBatch::sample(Argument argument, int64_t number) const {
  const std::optional<VmapInput>& own = arguments_[argument];
  if (!own) return std::nullopt;
  return own->is_batched() ? own->physical()[number] : own->physical();
}

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kPlan.define_kernel(library, nullptr, plan_vmap);
  kPlan.skip_autograd(library);
  kGroups.define_composite(library);
  kOffsets.define_composite(library);
  kSpread.define_with<spread_autograd, spread_vmap>(library);
}

}  // namespace ops

Groups::Groups(const Tensor& index, std::optional<int64_t> count, bool check) {
  std::tie(index_, order_, offsets_) = ops::kGroups(index, count, check);
}

Groups Groups::from_offsets(const Tensor& offsets, bool check) {
  Groups groups;
  groups.offsets_ = ops::kOffsets(offsets, check);
  return groups;
}

}  // namespace thops
