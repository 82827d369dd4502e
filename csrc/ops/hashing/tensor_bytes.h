#pragma once

#include <ATen/core/Tensor.h>

#include "core/hashing/blake3.h"

// Brings the bytes of real tensors, whatever their strides, to the hash kernels.
namespace thops::ops {

// Raises an error past the limit, which only an expanded tensor can reach.
int64_t byte_count(const at::Tensor& tensor);

// `task` has the mode, the output and what to make of the rows; this fills in where they are. Each
// row is the last `row_dims` dims of `input`, and there is at least one.
void hash_rows(const at::Tensor& input, int64_t row_dims, Blake3Problem task);

// The plain digests as the rows of a CPU tensor. Waits for each GPU once.
at::Tensor digests_of(at::TensorList tensors);

}  // namespace thops::ops
