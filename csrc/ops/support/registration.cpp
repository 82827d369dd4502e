#include "ops/support/registration.h"

#include <cstring>

namespace thops::ops {

void Schema::define(torch::Library& library) const {
  library.def(text_, {at::Tag::pt2_compliant_tag});
}

void Schema::implement(torch::Library& library, c10::DispatchKey key,
                       torch::CppFunction kernel) const {
  library.impl(name_with_overload().c_str(), torch::dispatch(key, std::move(kernel)));
}

void Schema::skip_autograd(torch::Library& library) const {
  implement(library, c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
}

void Schema::keep_views(torch::Library& library) const {
  for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative})
    implement(library, key, torch::CppFunction::makeFallthrough());
}

c10::OperatorHandle Schema::find() const {
  const std::string whole = name_with_overload();
  const std::string overload = whole.substr(std::min(std::strlen(name_) + 1, whole.size()));
  return c10::Dispatcher::singleton().findSchemaOrThrow((std::string("thops::") + name_).c_str(),
                                                        overload.c_str());
}

std::string Schema::name_with_overload() const {
  return {text_, std::strcspn(text_, "(")};
}

}  // namespace thops::ops
