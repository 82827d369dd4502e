#pragma once

#include <torch/library.h>

// The routes go under BackendSelect, a key that every call passes just before the device's: so
// nothing is overridden, ATen's kernel stays one redispatch away, and autograd, subclasses and
// tracing have all had their turn. An input that ATen would refuse goes to ATen, which keeps the
// errors its own.
namespace thops::ops {

bool routes_sums();

c10::DispatchKeySet below(c10::DispatchKeySet keys);

// The length of the slices if the call is ours, else 0. No `dim` is all of them.
int64_t length_if_ours(const at::Tensor& self, std::optional<int64_t> dim, bool takes_bool = false);

// The same through several dims of floats, if `sums` is on.
int64_t fold_length_if_ours(const at::Tensor& self, at::OptionalIntArrayRef dims);

// ATen then raises an error or warns.
bool is_flagged_nondeterministic(const at::Tensor& self);

template <class Function>
void add_route(torch::Library& aten, const char* name, Function function) {
  aten.impl(name, torch::dispatch(c10::DispatchKey::BackendSelect, function));
}

void route_order_statistics(torch::Library& aten);
void route_sorts_and_counts(torch::Library& aten);
void route_totals(torch::Library& aten);
void route_groups(torch::Library& aten);
void route_layers(torch::Library& aten);

}  // namespace thops::ops
