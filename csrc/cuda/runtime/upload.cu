#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/upload.h"

namespace thops::cuda {
namespace {

// A launch takes longer the more arguments it has, and they may take 32 KiB from CUDA 12.1.
constexpr int kSmallParcelWords = 1000;
constexpr int kLargeParcelWords = CUDART_VERSION >= 12010 ? 8000 : kSmallParcelWords;

template <int Words>
struct Parcel {
  uint32_t words[Words];
};

template <int Words>
__global__ void unpack(const __grid_constant__ Parcel<Words> parcel, int count, uint32_t* target) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) target[i] = parcel.words[i];
}

template <int Words>
void send(const Context& context, const std::byte* memory, int count, uint32_t* target) {
  Parcel<Words> parcel;
  memcpy(&parcel, memory, count * sizeof(uint32_t));
  launch(context, unpack<Words>, {1, lesser(count, kMaxBlockThreads)}, parcel, count, target);
}

}  // namespace

const void* upload_bytes(Context& context, const void* memory, int64_t bytes) {
  const int64_t words = bytes / 4;
  auto* uploaded = context.scratch<uint32_t>(words);
  for (int64_t done = 0; done < words; done += kLargeParcelWords) {
    const int count = lesser<int64_t>(words - done, kLargeParcelWords);
    const auto sender =
        count <= kSmallParcelWords ? send<kSmallParcelWords> : send<kLargeParcelWords>;
    sender(context, static_cast<const std::byte*>(memory) + 4 * done, count, uploaded + done);
  }
  return uploaded;
}

}  // namespace thops::cuda
