#include "ops/support/checks.h"

#include <algorithm>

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

int64_t wrap_dim(const char* op, int64_t dim, int64_t rank, const char* argument) {
  const int64_t bound = std::max<int64_t>(rank, 1);
  TORCH_CHECK_INDEX(-bound <= dim && dim < bound, "thops::", op, "(): ", argument, " is ", dim,
                    ", but must be in [", -bound, ", ", bound - 1, "] for a ", rank, "-dim input");
  return dim < 0 ? dim + bound : dim;
}

}  // namespace thops::ops
