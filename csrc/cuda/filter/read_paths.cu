#include <map>
#include <mutex>

#include "cuda/filter/read_paths.cuh"

namespace thops::cuda {
namespace {

constexpr int64_t kMaxTexels = 1 << 27;  // on every architecture
constexpr uintptr_t kTextureAlignment = 512;
constexpr size_t kMaxTextures = 1024;

// Destroying a texture would have to wait for its kernels, so they are kept. One only names a range
// of addresses, and torch's allocator hands the same few out again and again. 0 if there is none.
cudaTextureObject_t texture_over(const Context& context, const void* memory, int64_t texels) {
  static std::mutex mutex;
  static std::map<std::tuple<int, const void*, int64_t>, cudaTextureObject_t> textures;
  int device = 0;
  check(cudaGetDevice(&device));
  const std::lock_guard lock(mutex);
  if (const auto found = textures.find({device, memory, texels}); found != textures.end()) {
    return found->second;
  }
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(context.stream, &capture));
  if (textures.size() == kMaxTextures || capture != cudaStreamCaptureStatusNone) return 0;

  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear.devPtr = const_cast<void*>(memory);
  resource.res.linear.desc = cudaCreateChannelDesc<float>();
  resource.res.linear.sizeInBytes = texels * sizeof(float);
  const cudaTextureDesc sampling{};
  cudaTextureObject_t texture = 0;
  check(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return textures[{device, memory, texels}] = texture;
}

}  // namespace

ReadPath choose_read_path(const Context& context, const LinearProblem& problem, int wanted) {
  const ReadPath usual = {CudaSeparableTuning::kReadOnly, 0};
  if (problem.dtype != DType::Float32 || problem.works_in_double) return usual;
  if (wanted != CudaSeparableTuning::kTexture) return {wanted, 0};
  const Stencil& stencil = problem.stencil;
  int64_t texels = stencil.images.locate(stencil.images.count() - 1).input + 1;
  for (const Axis& axis : stencil.axes) texels += (axis.size - 1) * axis.stride;
  if (texels > kMaxTexels || reinterpret_cast<uintptr_t>(problem.input) % kTextureAlignment != 0) {
    return usual;
  }
  const cudaTextureObject_t texture = texture_over(context, problem.input, texels);
  return texture != 0 ? ReadPath{wanted, texture} : usual;
}

}  // namespace thops::cuda
