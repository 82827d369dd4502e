#include "ops/support/checks.h"

#include <algorithm>

namespace thops::ops {

std::optional<DType> kernel_dtype(at::ScalarType dtype) {
  switch (dtype) {
    case at::kBool:
      return DType::Bool;
    case at::kByte:
      return DType::UInt8;
    case at::kUInt16:
      return DType::UInt16;
    case at::kUInt32:
      return DType::UInt32;
    case at::kUInt64:
      return DType::UInt64;
    case at::kChar:
      return DType::Int8;
    case at::kShort:
      return DType::Int16;
    case at::kInt:
      return DType::Int32;
    case at::kLong:
      return DType::Int64;
    case at::kHalf:
      return DType::Float16;
    case at::kBFloat16:
      return DType::BFloat16;
    case at::kFloat:
      return DType::Float32;
    case at::kDouble:
      return DType::Float64;
    default:
      return std::nullopt;
  }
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
