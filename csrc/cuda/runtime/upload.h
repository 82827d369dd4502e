#pragma once

#include <span>

#include "cuda/runtime/context.h"

namespace thops::cuda {

// A copy in scratch memory. The bytes travel as kernel arguments: a copy from pageable memory would
// synchronise, and a CUDA graph would replay it from memory that is gone. Their number must be a
// multiple of 4.
const void* upload_bytes(Context& context, const void* memory, int64_t bytes);

template <class T>
const T* upload(Context& context, std::span<const T> items) {
  static_assert(sizeof(T) % 4 == 0);
  return static_cast<const T*>(upload_bytes(context, items.data(), items.size_bytes()));
}

}  // namespace thops::cuda
