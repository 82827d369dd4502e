#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace thops::ops {

// The typed dispatcher handle of an operator. Keep it in a static: the look-up takes a lock.
template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload).typed<Signature>();
}

// Defines an operator whose `Compute` serves CPU, CUDA and Meta, so that all three share one set of
// checks and one output layout.
template <auto Compute, auto Autograd, auto Vmap>
void define_operator(torch::Library& library, const char* schema) {
  const std::string_view text = schema;
  const std::string name(text.substr(0, text.find('(')));
  library.def(schema, {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Compute)));
  }
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::Autograd, TORCH_FN(Autograd)));
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::FuncTorchBatched, TORCH_FN(Vmap)));
}

}  // namespace thops::ops
