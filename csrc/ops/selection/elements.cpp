#include "ops/selection/elements.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include <algorithm>

#include "ops/support/autograd.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"

namespace thops::ops {
namespace {

using at::Tensor;

// The strategies that read in place are for long slices, and a copy of a shorter one costs little.
constexpr int64_t kMinLengthInPlace = 1 << 12;

at::ScalarType common_dtype(at::TensorList pieces) {
  at::ScalarType dtype = pieces[0].scalar_type();
  for (const Tensor& piece : pieces) dtype = c10::promoteTypes(dtype, piece.scalar_type());
  return dtype;
}

c10::SymInt total_length(at::TensorList pieces) {
  c10::SymInt length = 0;
  for (const Tensor& piece : pieces) length += piece.sym_numel();
  return length;
}

Tensor joined(at::TensorList pieces) {
  if (pieces.size() == 1) return pieces[0];
  Tensors flat;
  for (const Tensor& piece : pieces) flat.push_back(piece.reshape(-1));
  return at::cat(flat);
}

Tensor like_joined(const char* op, at::TensorList pieces) {
  if (pieces.size() == 1) return pieces[0];
  checked_pieces(op, pieces);
  return empty_on_device_of(pieces[0], {}, common_dtype(pieces))
      .expand_symint({total_length(pieces)});
}

}  // namespace

Tensor Elements::made() const {
  const Tensor whole = joined(pieces);
  // torch has no abs for some of the dtypes that need none.
  return takes_magnitudes && whole.is_signed() && !whole.is_complex() ? whole.abs() : whole;
}

bool Elements::has_tangent() const {
  return std::ranges::any_of(
      pieces, [](const Tensor& piece) { return piece._fw_grad(/*level=*/0).defined(); });
}

Tensor Elements::stand_in() const {
  const bool is_joined = pieces.size() > 1;
  const Tensor result = below_autograd([&] {
    const Tensor one = pieces[0].new_empty({}, common_dtype(pieces));
    return is_joined ? one.expand_symint({total_length(pieces)})
                     : one.expand_symint(pieces[0].sym_sizes());
  });
  if (std::ranges::none_of(pieces, wants_derivative)) return result;

  std::vector<c10::SymDimVector> shapes;
  for (const Tensor& piece : pieces) shapes.emplace_back(piece.sym_sizes());
  const auto backward = [shapes](const Tensor& grad, const Tensors& saved,
                                 const std::vector<bool>& wanted) {
    Tensors gradients(shapes.size());
    c10::SymInt start = 0;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const c10::SymInt count = c10::multiply_integers(shapes[i]);
      if (wanted[i]) {
        gradients[i] = shapes.size() == 1
                           ? grad
                           : grad.narrow_symint(0, start, count).reshape_symint(shapes[i]);
        if (!saved.empty()) gradients[i] = gradients[i] * saved[i].sgn();
      }
      start += count;
    }
    return gradients;
  };
  // Where the pieces lie also depends on those that want no gradient.
  Settings settings = {takes_magnitudes};
  for (const Tensor& piece : pieces) settings.emplace_back(piece.sym_numel());
  // Callers make the elements instead if one has a tangent.
  attach_derivatives(result, {"ThopsElementsBackward",
                              pieces.vec(),
                              takes_magnitudes ? pieces.vec() : Tensors(),
                              false,
                              backward,
                              {},
                              std::move(settings)});
  return result;
}

Tensors checked_pieces(const char* op, at::TensorList tensors) {
  TORCH_CHECK_VALUE(!tensors.empty(), "thops::", op,
                    "(): input is an empty list, but must have a tensor");
  for (const Tensor& tensor : tensors) {
    real_dtype(op, tensor);
    TORCH_CHECK(tensor.device() == tensors[0].device(), "thops::", op, "(): input has tensors on ",
                tensors[0].device(), " and ", tensor.device(), ", but all must be on one device");
  }
  return tensors.size() == 1 ? Tensors{tensors[0].reshape(-1)} : tensors.vec();
}

SelectionInput::SelectionInput(const char* op, const Elements& elements, int64_t dim, bool keepdim)
    : elements_(elements),
      like_(like_joined(op, elements.pieces)),
      reduction_(op, like_, dim, keepdim) {}

SliceInput SelectionInput::slices(int64_t outputs_per_slice) {
  SliceInput input = reduction_.slices(outputs_per_slice);
  input.takes_magnitudes = elements_.takes_magnitudes;
  if (elements_.pieces.size() == 1) return input;

  input.plan.stride = 1;
  if (input.plan.length < kMinLengthInPlace) {
    input.data = held_.emplace_back(joined(elements_.pieces)).const_data_ptr();
    return input;
  }
  int64_t end = 0;
  for (const Tensor& piece : elements_.pieces) {
    if (piece.numel() == 0) continue;
    const bool is_ready = piece.scalar_type() == like_.scalar_type() && piece.is_contiguous();
    const Tensor& source =
        is_ready ? piece : held_.emplace_back(piece.to(like_.scalar_type()).contiguous());
    segments_.push_back({source.const_data_ptr(), end, end + piece.numel()});
    end += piece.numel();
  }
  input.segments = segments_.data();
  input.segment_count = std::ssize(segments_);
  return input;
}

}  // namespace thops::ops
