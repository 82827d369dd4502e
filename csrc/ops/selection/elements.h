#pragma once

#include "ops/support/derivatives.h"
#include "ops/support/reduction.h"

namespace thops::ops {

// What a selection looks at, without making it: one tensor, or several as if they were flattened
// and joined, and either their values or their magnitudes.
struct Elements {
  at::TensorList pieces;
  bool takes_magnitudes = false;

  bool is_plain() const { return pieces.size() == 1 && !takes_magnitudes; }

  // Made after all, by torch's operators, for the transforms that need to see them.
  at::Tensor made() const;

  bool has_tangent() const;

  // Has their sizes, dtype and place in the autograd graph, but not their values.
  at::Tensor stand_in() const;
};

// A function of Elements as the kernels of two operators.
template <auto Compute, class Pointer = decltype(Compute)>
struct FormsOf;

template <auto Compute, class Result, class... Rest>
struct FormsOf<Compute, Result (*)(const Elements&, Rest...)> {
  static Result plain(const at::Tensor& self, Rest... rest) { return Compute({self}, rest...); }

  static Result of_pieces(at::TensorList pieces, bool magnitude, Rest... rest) {
    return Compute({pieces, magnitude}, rest...);
  }
};

template <auto Function, class Result, class... Arguments, size_t... I>
constexpr auto with_last_false(Result (*)(Arguments...), std::index_sequence<I...>) {
  return +[](std::tuple_element_t<I, std::tuple<Arguments...>>... first) {
    return Function(std::move(first)..., false);
  };
}

template <class Result, class... Arguments>
constexpr auto all_but_last(Result (*)(Arguments...)) {
  return std::make_index_sequence<sizeof...(Arguments) - 1>();
}

// A function whose last argument is `magnitude`, for an overload that lacks that.
template <auto Function>
inline constexpr auto kWithoutMagnitude = with_last_false<Function>(Function,
                                                                    all_but_last(Function));

// The pieces for a list that a user gave, with a lone one flattened.
Tensors checked_pieces(const char* op, at::TensorList tensors);

// A checked reduction of Elements.
class SelectionInput {
 public:
  SelectionInput(const char* op, const Elements& elements, int64_t dim, bool keepdim);

  // On their device, with their sizes and dtype.
  const at::Tensor& like() const { return like_; }
  Reduction& reduction() { return reduction_; }

  // Valid while this object lives.
  SliceInput slices(int64_t outputs_per_slice = 1);

 private:
  Elements elements_;
  at::Tensor like_;
  Reduction reduction_;
  Tensors held_;
  std::vector<Segment<void>> segments_;
};

}  // namespace thops::ops
