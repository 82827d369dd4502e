#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/upload.h"

namespace thops::cuda {
namespace {

struct Parcel {
  uint32_t words[1000];  // a kernel's arguments may take 4 KiB
};

__global__ void unpack(const __grid_constant__ Parcel parcel, uint32_t* target) {
  target[threadIdx.x] = parcel.words[threadIdx.x];
}

}  // namespace

const void* upload_bytes(Context& context, const void* memory, int64_t bytes) {
  auto* uploaded = context.scratch<uint32_t>(bytes / 4);
  Parcel parcel;
  for (int64_t done = 0; done < bytes; done += sizeof parcel) {
    const int count = lesser<int64_t>(bytes - done, sizeof parcel);
    memcpy(&parcel, static_cast<const std::byte*>(memory) + done, count);
    launch(context, unpack, {1, count / 4}, parcel, uploaded + done / 4);
  }
  return uploaded;
}

}  // namespace thops::cuda
