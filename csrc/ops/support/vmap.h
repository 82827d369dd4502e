#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/stack.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <tuple>

#include "ops/support/reduction.h"

namespace thops::ops {

int64_t current_vmap_level();

// The input of a batching rule, unwrapped at the current vmap level. While this lives, operators
// see the physical tensors.
class VmapInput {
 public:
  explicit VmapInput(const at::Tensor& input);

  // With the batch dim first, if the input has one at this level.
  const at::Tensor& physical() const { return physical_; }
  // With all logical dims in one.
  at::Tensor flat() const { return physical_.unsqueeze(-1).flatten(1); }
  bool is_batched() const { return is_batched_; }

  // Wraps results that have the batch dim at `batch_dim`.
  at::Tensor wrap(const at::Tensor& result, int64_t batch_dim = 0) const;

  template <class... Tensors>
  std::tuple<Tensors...> wrap(const std::tuple<Tensors...>& results, int64_t batch_dim = 0) const {
    return std::apply([&](const auto&... each) { return std::tuple(wrap(each, batch_dim)...); },
                      results);
  }

 private:
  c10::impl::ExcludeDispatchKeyGuard guard_{c10::DispatchKey::FuncTorchBatched};
  at::Tensor physical_;
  int64_t level_;
  bool is_batched_;
};

// Two inputs of one shape. If either has the batch dim, both get it.
class VmapPair {
 public:
  VmapPair(const at::Tensor& first, const at::Tensor& second) : first_(first), second_(second) {}

  bool is_batched() const { return batched().is_batched(); }
  at::Tensor first() const { return physical(first_); }
  at::Tensor second() const { return physical(second_); }
  at::Tensor wrap(const at::Tensor& result) const { return batched().wrap(result); }

 private:
  const VmapInput& batched() const { return first_.is_batched() ? first_ : second_; }
  at::Tensor physical(const VmapInput& input) const {
    return input.is_batched() ? input.physical() : input.physical().expand_as(batched().physical());
  }

  VmapInput first_;
  VmapInput second_;
};

// Stacks the results of call(sample) at `batch_dim`.
template <class Call>
auto stack_samples(std::string_view op, int64_t samples, int64_t batch_dim, Call call) {
  TORCH_CHECK(samples > 0, "thops::", op, "(): under vmap, the batch must have a sample");
  std::vector<decltype(call(0))> results;
  results.reserve(samples);
  for (int64_t sample = 0; sample < samples; ++sample) results.push_back(call(sample));
  if constexpr (std::is_same_v<decltype(call(0)), at::Tensor>) {
    return at::stack(results, batch_dim);
  } else {
    const auto stacked = [&]<size_t Part>() {
      std::vector<at::Tensor> parts;
      parts.reserve(results.size());
      for (const auto& result : results) parts.push_back(std::get<Part>(result));
      return at::stack(parts, batch_dim);
    };
    return [&]<size_t... Part>(std::index_sequence<Part...>) {
      return std::tuple(stacked.template operator()<Part>()...);
    }
    (std::make_index_sequence<std::tuple_size_v<decltype(call(0))>>());
  }
}

// A logical `dim` as the physical tensor numbers it; checks it first.
int64_t physical_dim(const char* op, const at::Tensor& logical, int64_t dim);

// The batching rule of a reduction. `call(input, dim, keepdim)` calls the operator again.
template <class Call>
auto vmap_reduction(const char* op, const at::Tensor& input, int64_t dim, bool keepdim, Call call) {
  const VmapInput batch(input);
  if (!batch.is_batched()) return call(input, dim, keepdim);
  const int64_t shifted = physical_dim(op, input, dim);
  if (input.dim() == 0) return batch.wrap(call(batch.physical().unsqueeze(1), shifted, false));
  return batch.wrap(call(batch.physical(), shifted, keepdim));
}

// The same for results of the input's shape, with `call(input, dim)`.
template <class Call>
auto vmap_along(const char* op, const at::Tensor& input, int64_t dim, Call call) {
  const VmapInput batch(input);
  if (!batch.is_batched()) return call(input, dim);
  const int64_t shifted = physical_dim(op, input, dim);
  if (input.dim() > 0) return batch.wrap(call(batch.physical(), shifted));
  const auto results = call(batch.physical().unsqueeze(1), shifted);
  if constexpr (std::is_same_v<decltype(results), const at::Tensor>) {
    return batch.wrap(results.squeeze(1));
  } else {
    return batch.wrap(
        std::apply([](const auto&... each) { return std::tuple(each.squeeze(1)...); }, results));
  }
}

// The rule of a reduction through any dims. `call(input, dims, keepdim)` calls the operator again.
template <class Call>
auto vmap_fold(const char* op, const at::Tensor& input, at::OptionalIntArrayRef dim, bool keepdim,
               Call call) {
  const VmapInput batch(input);
  at::DimVector dims = dim_list(reduced_dims(op, dim, input.dim()));
  if (!batch.is_batched()) return call(input, dims, keepdim);
  if (input.dim() == 0) return batch.wrap(call(batch.physical().unsqueeze(1), 1, false));
  for (int64_t& each : dims) ++each;
  return batch.wrap(call(batch.physical(), dims, keepdim));
}

}  // namespace thops::ops
