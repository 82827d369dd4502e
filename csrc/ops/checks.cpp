#include "ops/checks.h"

#include <algorithm>

namespace thops::ops {

DType real_dtype(const char* op, const at::Tensor& input) {
  switch (input.scalar_type()) {
    case at::kBool:
    case at::kByte:
      return DType::UInt8;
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
      TORCH_CHECK_NOT_IMPLEMENTED(false, "thops::", op, "(): input has dtype ", input.scalar_type(),
                                  ", but must be bool, uint8, int8, int16, int32, int64, float16, "
                                  "bfloat16, float32 or float64");
  }
}

int64_t wrap_dim(const char* op, int64_t dim, int64_t rank, const char* argument) {
  const int64_t bound = std::max<int64_t>(rank, 1);
  TORCH_CHECK_INDEX(-bound <= dim && dim < bound, "thops::", op, "(): ", argument, " is ", dim,
                    ", but must be in [", -bound, ", ", bound - 1, "] for a ", rank, "-dim input");
  return dim < 0 ? dim + bound : dim;
}

}  // namespace thops::ops
