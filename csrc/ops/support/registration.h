#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace thops::ops {

// The typed dispatcher handle of an operator. Keep it in a static: the look-up takes a lock.
template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow((std::string("thops::") + name).c_str(), overload)
      .typed<Signature>();
}

// Returns the name, with the overload, that implementations are registered under.
inline std::string define_schema(torch::Library& library, const std::string& schema) {
  library.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  return schema.substr(0, schema.find('('));
}

// Defines an operator that only calls others, and so inherits their support for every transform.
template <auto Function>
void define_composite(torch::Library& library, const std::string& schema) {
  const std::string name = define_schema(library, schema);
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd,
                         c10::DispatchKey::FuncTorchBatchedDecomposition}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Function)));
  }
}

// Defines an operator whose `Compute` serves CPU, CUDA and Meta, so that all three share one set of
// checks and one output layout. Returns its name.
template <auto Compute>
std::string define_kernel(torch::Library& library, const std::string& schema) {
  std::string name = define_schema(library, schema);
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Compute)));
  }
  return name;
}

// The same, with its derivatives and its batching rule.
template <auto Compute, auto Autograd, auto Vmap>
void define_operator(torch::Library& library, const std::string& schema) {
  const std::string name = define_kernel<Compute>(library, schema);
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::Autograd, TORCH_FN(Autograd)));
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::FuncTorchBatched, TORCH_FN(Vmap)));
}

// For an operator with no derivative, or one that refuses to be differentiated.
inline void skip_autograd(torch::Library& library, const char* name) {
  library.impl(name,
               torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
}

// For an operator that takes conjugate and negated views as they are. The dispatcher would resolve
// them first, in a copy of the whole input.
inline void keep_views(torch::Library& library, const char* name) {
  for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative})
    library.impl(name, torch::dispatch(key, torch::CppFunction::makeFallthrough()));
}

}  // namespace thops::ops
