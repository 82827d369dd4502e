#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "ops/support/registration.h"

// Every public filter has a second overload, which takes the memory format of its result.
namespace thops::ops {

// The dims of the result, from the outermost in memory.
at::DimVector order_in_memory(const char* op, const at::Tensor& input, at::MemoryFormat format);

// A contiguous tensor, with its dims in that order in memory.
at::Tensor with_order_in_memory(const at::Tensor& tensor, at::IntArrayRef order);

// From "blur.tensor(Tensor self) -> Tensor", the overload "blur.tensor_memory_format".
std::string with_memory_format(std::string_view schema);

template <auto Function, class Pointer = decltype(Function)>
class PublicFilter;

template <auto Function, class... Arguments>
class PublicFilter<Function, at::Tensor (*)(const at::Tensor&, Arguments...)>
    : public Operator<Function> {
 public:
  using Operator<Function>::Operator;
  using Operator<Function>::operator();

  at::Tensor operator()(const at::Tensor& self, Arguments... arguments,
                        at::MemoryFormat format) const {
    const at::DimVector order = order_in_memory(this->name(), self, format);
    return with_order_in_memory((*this)(self, arguments...), order);
  }

  void define_composite(torch::Library& library) const {
    Operator<Function>::define_composite(library);
    const std::string schema = with_memory_format(this->text());
    ops::define_composite(
        library, Schema(schema.c_str()),
        [this](const at::Tensor& self, Arguments... arguments, at::MemoryFormat format) {
          return (*this)(self, arguments..., format);
        });
  }
};

}  // namespace thops::ops
