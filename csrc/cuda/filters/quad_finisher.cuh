#pragma once

#include "core/filters/linear.h"
#include "cuda/filters/tile.cuh"

namespace thops::cuda {

// Turns four sums over square windows into results.
template <class Element, int Side>
class QuadFinisher {
 public:
  // The mean of an odd count of whole numbers is never near a tie, so a product rounds as the
  // quotient does.
  __device__ QuadFinisher(const LinearProblem& problem, float constant)
      : problem_(problem),
        multiplies_(std::is_integral_v<Element> && problem.divisor == Side * Side &&
                    constant == rintf(constant)) {}

  __device__ Quad<Element> operator()(float (&sums)[4]) const {
    if (multiplies_) {
#pragma unroll
      for (float& sum : sums) sum *= 1.0F / (Side * Side);
    } else {
      problem_.finish(sums);
    }
    return {narrow(sums[0]), narrow(sums[1]), narrow(sums[2]), narrow(sums[3])};
  }

 private:
  static __device__ Element narrow(float sum) {
    if constexpr (std::is_same_v<Element, uint8_t>) {
      uint32_t rounded;  // to_element in one instruction
      asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(rounded) : "f"(sum));
      return rounded;
    } else {
      return to_element<Element>(sum);
    }
  }

  const LinearProblem& problem_;
  bool multiplies_;
};

// Whether the problem has one of the four dtypes whose work is in float32, and keeps it.
inline bool has_quad_finisher(const LinearProblem& problem) {
  return (is_floating(problem.dtype) || problem.dtype == DType::UInt8) &&
         !problem.works_in_double && problem.output_dtype == problem.dtype;
}

}  // namespace thops::cuda
