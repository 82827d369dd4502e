#include "ops/support/checks.h"

#include <algorithm>
#include <numeric>

namespace thops::ops {

namespace {

// In the order of DType.
constexpr at::ScalarType kScalarTypes[kDTypeCount] = {
    at::kBool,   at::kByte, at::kChar, at::kUInt16,   at::kShort, at::kUInt32, at::kInt,
    at::kUInt64, at::kLong, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};

}  // namespace

std::optional<DType> kernel_dtype(at::ScalarType dtype) {
  const auto* found = std::ranges::find(kScalarTypes, dtype);
  if (found == std::end(kScalarTypes)) return std::nullopt;
  return static_cast<DType>(found - kScalarTypes);
}

at::ScalarType scalar_type_of(DType dtype) {
  return kScalarTypes[static_cast<int>(dtype)];
}

DType real_dtype(const char* op, at::ScalarType dtype, const char* subject) {
  const std::optional<DType> known = kernel_dtype(dtype);
  TORCH_CHECK_NOT_IMPLEMENTED(known, "thops::", op, "(): ", subject, " ", dtype,
                              ", but must be bool, an integer of 8 to 64 bits, float16, "
                              "bfloat16, float32 or float64");
  return *known;
}

void check_floats(const char* op, const char* name, at::ScalarType dtype) {
  const std::string subject = std::string(name) + " has dtype";
  TORCH_CHECK_NOT_IMPLEMENTED(is_floating(real_dtype(op, dtype, subject.c_str())), "thops::", op,
                              "(): ", subject, " ", dtype, ", but must have a floating-point one");
}

void check_beside(const char* op, const char* name, const at::Tensor& tensor,
                  const at::Tensor& input) {
  TORCH_CHECK(tensor.device() == input.device(), "thops::", op, "(): ", name, " is on ",
              tensor.device(), ", but must be on the input's device, ", input.device());
}

void check_ndim(const char* op, int64_t ndim) {
  TORCH_CHECK(ndim >= 1 && ndim <= 3, "thops::", op, "(): ndim is ", ndim,
              ", but must be 1, 2 or 3");
}

at::DimVector all_dims(int64_t rank) {
  at::DimVector dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

int64_t wrap_dim(const char* op, int64_t dim, int64_t rank, const char* argument) {
  const int64_t bound = std::max<int64_t>(rank, 1);
  TORCH_CHECK_INDEX(-bound <= dim && dim < bound, "thops::", op, "(): ", argument, " is ", dim,
                    ", but must be in [", -bound, ", ", bound - 1, "] for a ", rank, "-dim input");
  return dim < 0 ? dim + bound : dim;
}

}  // namespace thops::ops
