#pragma once

#include "core/filter/linear.h"
#include "cuda/filter/tile.cuh"

// The tuner's other ways to read float32.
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

struct TextureReader {
  cudaTextureObject_t texture;
  int image;

  __device__ TextureReader from(int64_t offset) const {
    return {texture, image + static_cast<int>(offset)};
  }

  __device__ float one(int64_t offset) const {
    // With tex1Dfetch, nvcc keeps the arrays of loaded values in local memory.
    float4 texel;
    asm("tex.1d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5}];"
        : "=f"(texel.x), "=f"(texel.y), "=f"(texel.z), "=f"(texel.w)
        : "l"(texture), "r"(image + static_cast<int>(offset)));
    return texel.x;
  }
  __device__ Quad<float> four(int64_t offset) const {
    return {one(offset), one(offset + 1), one(offset + 2), one(offset + 3)};
  }
};

struct ReadPath {
  int kind;  // a CudaSeparableTuning::ReadPath
  cudaTextureObject_t texture;
};

// The read-only cache where the input cannot be read in the wanted way.
ReadPath choose_read_path(const Context& context, const LinearProblem& problem, int wanted);

}  // namespace thops::cuda
