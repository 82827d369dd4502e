#pragma once

#include "core/filters/linear.h"
#include "core/filters/tuning.h"
#include "cuda/filters/tile.cuh"

// The tuner's other way to read float32, which does not use the read-only cache.
namespace thops::cuda {

struct PlainReader {
  const float* image;

  __device__ PlainReader from(int64_t offset) const { return {image + offset}; }
  __device__ float one(int64_t offset) const { return __ldca(image + offset); }
  __device__ Quad<float> four(int64_t offset) const {
    const float4 values = __ldca(reinterpret_cast<const float4*>(image + offset));
    return {values.x, values.y, values.z, values.w};
  }
};

inline bool reads_plainly(const LinearProblem& problem, const CudaSeparableTuning& tuning) {
  return tuning.read_path == CudaSeparableTuning::kPlain && problem.dtype == DType::Float32 &&
         !problem.works_in_double;
}

}  // namespace thops::cuda
