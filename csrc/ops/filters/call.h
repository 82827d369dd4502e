#pragma once

#include <ATen/core/Tensor.h>

#include "ops/filters/arguments.h"
#include "ops/support/checks.h"
#include "ops/support/registration.h"
#include "thops/filters.h"

// What the public filters do alike with their keywords. Each has an overload that takes them all.
namespace thops::ops {

struct FilterCall {
  const char* op;
  const at::Tensor& input;
  std::string_view border;
  const at::Scalar& value;
  WindowOptions options{};

  bool ignores_border() const { return border == kIgnoredBorder; }
  bool ignores_nan() const { return options.ignore_nan && input.is_floating_point(); }

  // From `size` or the footprint, which must agree if both are given.
  Sizes window(at::OptionalIntArrayRef size) const;

  // Raises an error if a keyword that does not fit this filter was given.
  void refuse(bool is_given, const char* keyword) const;
  void refuse_footprint() const { refuse(options.footprint.has_value(), "footprint"); }
  void refuse_gaps() const;
};

// The input with the filtered dims last, and the way back.
class Frame {
 public:
  at::Tensor input;
  Sizes window;
  Sizes origin;  // one for each dim of the window

  // With `may_add_dim`, the dims that follow the filtered ones may instead become one more, with a
  // window of 1. That spares a transposition.
  Frame(const FilterCall& call, Sizes given_window, bool may_add_dim = false, int other_dims = 0);

  bool has_added_dim() const { return has_added_dim_; }

  // Where a dim of the call's input lies in a frame with no added dim.
  int64_t place_of(int64_t dim) const { return std::ranges::find(order_, dim) - order_.begin(); }

  // With the dims of the call's input, and its dtype and memory format.
  at::Tensor finish(const at::Tensor& given) const;

 private:
  const FilterCall& call_;
  at::DimVector order_;         // of the input's dims in the frame
  at::DimVector memory_order_;  // of the result's dims, from the outermost
  bool has_added_dim_ = false;
};

// To an integer dtype it rounds to nearest even and saturates.
at::Tensor converted(const at::Tensor& numbers, at::ScalarType dtype);

inline at::OptionalIntArrayRef size_of(const Window& window) {
  return window.sizes().empty() ? std::nullopt : at::OptionalIntArrayRef(window.sizes());
}

#define THOPS_FILTER_KEYWORDS_WITH(border)                                               \
  "*, str border=\"" border                                                              \
  "\", Scalar value=0, bool ignore_nan=False, Tensor? footprint=None, int[] origin=[], " \
  "int[]? dims=None, ScalarType? dtype=None, MemoryFormat? memory_format=None) -> Tensor"
#define THOPS_FILTER_KEYWORDS THOPS_FILTER_KEYWORDS_WITH("reflect")

template <auto Function, class Pointer = decltype(Function)>
class KeywordFilter;

// An operator whose schema ends in THOPS_FILTER_KEYWORDS.
template <auto Function, class... Arguments>
class KeywordFilter<Function, at::Tensor (*)(const FilterCall&, Arguments...)> : public Schema {
 public:
  using Schema::Schema;

  at::Tensor operator()(const at::Tensor& self, Arguments... arguments, const Outside& outside,
                        const WindowOptions& options) const {
    static const auto handle = find().template typed<Signature>();
    return handle.call(self, arguments..., outside.border, outside.value, options.ignore_nan,
                       options.footprint, options.origin,
                       options.dims.empty() ? std::nullopt : at::OptionalIntArrayRef(options.dims),
                       options.dtype, options.memory_format);
  }

  void define_composite(torch::Library& library) const {
    ops::define_composite(
        library, *this,
        [this](const at::Tensor& self, Arguments... arguments, std::string_view border,
               const at::Scalar& value, bool ignore_nan, const OptionalTensor& footprint,
               at::IntArrayRef origin, at::OptionalIntArrayRef dims,
               std::optional<at::ScalarType> dtype, std::optional<at::MemoryFormat> format) {
          TORCH_CHECK(!dims || !dims->empty(), "thops::", name(),
                      "(): dims is empty, but must have 1 to 3");
          return Function({name(),
                           self,
                           border,
                           value,
                           {footprint, origin, dims.value_or(at::IntArrayRef()), dtype, ignore_nan,
                            format.value_or(at::MemoryFormat::Contiguous)}},
                          arguments...);
        });
  }

 private:
  using Signature = at::Tensor(const at::Tensor&, Arguments..., std::string_view, const at::Scalar&,
                               bool, const OptionalTensor&, at::IntArrayRef,
                               at::OptionalIntArrayRef, std::optional<at::ScalarType>,
                               std::optional<at::MemoryFormat>);
};

}  // namespace thops::ops
