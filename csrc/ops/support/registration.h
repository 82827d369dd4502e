#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string_view>

namespace thops::ops {

// The text of a schema, such as "median.dim(Tensor self, int dim) -> Tensor", and its parts.
class Schema {
 public:
  constexpr Schema(const char* text) : text_(text) {
    for (size_t i = 0; text[i] != '.' && text[i] != '('; ++i) name_[i] = text[i];
  }

  // Without the overload, as messages give it.
  constexpr const char* name() const { return name_; }

  // From 0. The first argument has no comma before it, and cannot be found.
  constexpr size_t position_of(std::string_view argument) const {
    size_t position = 0;
    for (std::string_view rest = text_;; ++position) {
      rest.remove_prefix(rest.find(',') + 1);
      const std::string_view declared = rest.substr(0, rest.find_first_of(",=)"));
      if (declared == " *") {
        --position;
      } else if (declared.substr(declared.rfind(' ') + 1) == argument) {
        return position + 1;
      }
    }
  }

  void define(torch::Library& library) const;
  void implement(torch::Library& library, c10::DispatchKey key, torch::CppFunction kernel) const;

  // For an operator with no derivative, or one that refuses to be differentiated.
  void skip_autograd(torch::Library& library) const;

  // For an operator that takes conjugate and negated views as they are. The dispatcher would
  // resolve them first, in a copy of the whole input.
  void keep_views(torch::Library& library) const;

 protected:
  const char* text() const { return text_; }
  c10::OperatorHandle find() const;

 private:
  std::string name_with_overload() const;

  const char* text_;
  char name_[32] = {};
};

// Defines an operator that only calls others, and so inherits their support for every transform.
template <class Function>
void define_composite(torch::Library& library, const Schema& schema, const Function& function) {
  schema.define(library);
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd,
                         c10::DispatchKey::FuncTorchBatchedDecomposition}) {
    schema.implement(library, key, torch::CppFunction(std::decay_t<Function>(function)));
  }
}

// An operator: its schema, and the function that implements it and gives it its signature. Calling
// it goes through the dispatcher. No two operators may share a function.
template <auto Function, class Pointer = decltype(Function)>
class Operator;

template <auto Function, class Result, class... Arguments>
class Operator<Function, Result (*)(Arguments...)> : public Schema {
 public:
  using Signature = Result(Arguments...);
  using Schema::Schema;

  Result operator()(Arguments... arguments) const {
    static const auto handle = find().template typed<Signature>();  // the look-up takes a lock
    return handle.call(std::forward<Arguments>(arguments)...);
  }

  void define_composite(torch::Library& library) const {
    ops::define_composite(library, *this, Function);
  }

  // The function serves CPU, CUDA and Meta, so that all three share one set of checks and one
  // output layout. `autograd` and `vmap` may be null.
  void define_kernel(torch::Library& library, Signature* autograd, Signature* vmap) const {
    using c10::DispatchKey;
    define(library);
    for (const auto key : {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::Meta})
      implement(library, key, torch::CppFunction(Function));
    if (autograd != nullptr)
      implement(library, DispatchKey::Autograd, torch::CppFunction(autograd));
    if (vmap != nullptr)
      implement(library, DispatchKey::FuncTorchBatched, torch::CppFunction(vmap));
  }
};

}  // namespace thops::ops
