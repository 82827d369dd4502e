#pragma once

#include "core/groups/problem.h"
#include "ops/support/checks.h"
#include "ops/support/derivatives.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"

// The private operators of this family take an input, and then a Grouping as the arguments of
// THOPS_GROUPING. The public ones only shape their own arguments into those.
#define THOPS_GROUPING \
  "int dim, Tensor? index, Tensor? order, Tensor? offsets, SymInt count, str op"

namespace thops::ops {

// With an index alone, each call sorts it. With offsets alone, the groups lie in order already.
struct Grouping {
  int64_t dim;  // counted from the front
  OptionalTensor index;
  OptionalTensor order;
  OptionalTensor offsets;
  c10::SymInt count;
  std::string op;  // for messages

  // Without a count, these wait for a GPU to learn the largest index.
  static Grouping of_index(const char* op, const at::Tensor& input, int64_t dim,
                           const at::Tensor& index, std::optional<c10::SymInt> count);
  static Grouping of_plan(const char* op, const at::Tensor& input, int64_t dim,
                          const OptionalTensor& index, const OptionalTensor& order,
                          const at::Tensor& offsets);

  // For a backward formula, whose saved tensors start with those of to_save().
  Tensors to_save() const;
  static Grouping saved(const Tensors& saved, int64_t dim, const c10::SymInt& count);

  // For several calls.
  Grouping planned() const;

  // Of each group, in int64, shaped to broadcast against a result with `rank` dims.
  at::Tensor sizes(int64_t rank) const;

  // Raises an error unless this fits the input.
  void check(const at::Tensor& input) const;
  c10::SymDimVector result_sizes(const at::Tensor& input) const;
};

template <auto Function, class Pointer = decltype(Function)>
struct Ungrouped;

template <auto Function, class Result, class... Rest>
struct Ungrouped<Function, Result (*)(const at::Tensor&, const Grouping&, Rest...)> {
  static Result call(const at::Tensor& self, int64_t dim, const OptionalTensor& index,
                     const OptionalTensor& order, const OptionalTensor& offsets, c10::SymInt count,
                     std::string_view op, Rest... rest) {
    return Function(self, {dim, index, order, offsets, std::move(count), std::string(op)},
                    std::forward<Rest>(rest)...);
  }
};

// An Operator whose function takes a Grouping.
template <auto Function>
class GroupedOperator : public Operator<&Ungrouped<Function>::call> {
  using Base = Operator<&Ungrouped<Function>::call>;

 public:
  using Base::Base;

  template <class... Rest>
  auto operator()(const at::Tensor& self, const Grouping& groups, Rest&&... rest) const {
    return Base::operator()(self, groups.dim, groups.index, groups.order, groups.offsets,
                            groups.count, groups.op, std::forward<Rest>(rest)...);
  }

  template <auto Autograd, auto Vmap>
  void define_with(torch::Library& library) const {
    Base::define_kernel(library, Ungrouped<Autograd>::call, Ungrouped<Vmap>::call);
  }
};

// A checked input as kernels take it. Where positions do not matter and it has one column, its
// elements themselves are sorted, which spares the kernel a read at random.
class SortedRows {
 public:
  SortedRows(const at::Tensor& input, const Grouping& groups, bool needs_positions);

  const GroupedRows& rows() const { return rows_; }

 private:
  at::Tensor input_;
  at::Tensor order_;
  at::Tensor offsets_;
  GroupedRows rows_;
};

// Gives each of `length` positions its group's row of `by_group`. It is the transpose of a sum.
at::Tensor spread(const at::Tensor& by_group, const Grouping& groups, const c10::SymInt& length);

// The arguments of a batching rule, unwrapped at the current level.
class GroupedBatch {
 public:
  GroupedBatch(const at::Tensor& input, const Grouping& groups, const OptionalTensor& initial);
  // With a default argument instead, GCC 12 warns that the empty optional is uninitialised.
  GroupedBatch(const at::Tensor& input, const Grouping& groups);

  // Calls call(input, groups, initial) once, or for each sample if those have groups of their own.
  template <class Call>
  auto run(Call call, int64_t batch_dim = 0) const {
    if (batched_ == nullptr) return call(*whole(kInput), groups_, whole(kInitial));
    if (!has_own_groups()) {
      Grouping shifted = groups_;
      ++shifted.dim;
      return batched_->wrap(call(*whole(kInput), shifted, whole(kInitial)), batch_dim);
    }
    const auto one = [&](int64_t i) {
      const Grouping own{groups_.dim,         sample(kIndex, i), sample(kOrder, i),
                         sample(kOffsets, i), groups_.count,     groups_.op};
      return call(*sample(kInput, i), own, sample(kInitial, i));
    };
    return batched_->wrap(stack_samples(groups_.op, batched_->physical().size(0), batch_dim, one),
                          batch_dim);
  }

 private:
  enum Argument : uint8_t { kInput, kInitial, kIndex, kOrder, kOffsets, kArguments };

  bool has_own_groups() const;
  OptionalTensor whole(Argument argument) const;
  OptionalTensor sample(Argument argument, int64_t number) const;

  const Grouping& groups_;
  std::optional<VmapInput> arguments_[kArguments];
  const VmapInput* batched_ = nullptr;  // any that is
};

}  // namespace thops::ops
