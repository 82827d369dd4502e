#include "ops/hashing/tensor_bytes.h"

#include <ATen/TensorUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/clamp_max.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include <cstring>
#include <unordered_map>

#include "ops/layout/permute.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"

namespace thops::ops {
namespace {

using at::Tensor;
using namespace blake3_tree;

// Strided input passes through a buffer of this size, a power of two. It is enough to keep the
// device busy, and on the CPU it stays in the cache.
int64_t window_bytes(at::Device device) {
  return device.is_cpu() ? 8 << 20 : 64 << 20;
}

const std::byte* bytes_of(const Tensor& tensor) {
  return static_cast<const std::byte*>(tensor.const_data_ptr());
}

std::byte* mutable_bytes_of(const Tensor& tensor) {
  return static_cast<std::byte*>(tensor.mutable_data_ptr());
}

// The bytes between rows, if each is contiguous, they are evenly spaced, and they hold the values
// that count. A true bool may be any byte but 0.
std::optional<int64_t> row_stride(const Tensor& input, int64_t rows) {
  if (input.numel() == 0) return 0;
  if (input.is_conj() || input.is_neg() || input.scalar_type() == at::kBool) return std::nullopt;
  const int64_t length = input.numel() / rows;
  if (input.is_contiguous()) return length * input.element_size();
  const auto strides =
      at::detail::computeStride(input.sizes(), input.strides(), at::DimVector{rows, length});
  if (!strides || (length > 1 && (*strides)[1] != 1)) return std::nullopt;
  return (*strides)[0] * input.element_size();
}

// Copies the elements from `first` on, in row-major order, until the 1-D `target` is full. They are
// whole slices along the first dim, between two partial ones.
void copy_elements(const Tensor& input, int64_t first, const Tensor& target) {
  const int64_t count = target.numel();
  if (count == 0) return;
  if (count == input.numel()) {
    if (input.scalar_type() == at::kBool) {
      const Tensor truths = target.view(input.sizes());
      // ATen is much the faster where it need not reorder.
      if (!input.is_contiguous()) copy_elements(input.view(at::kByte), 0, target.view(at::kByte));
      Tensor bytes = truths.view(at::kByte);
      at::clamp_max_out(bytes, (input.is_contiguous() ? input : truths).view(at::kByte), 1);
      return;
    }
    at::DimVector dims = all_dims(input.dim());
    return copy_permuted(input, dims, target.view(input.sizes()));
  }
  const int64_t each = input.numel() / input.size(0);
  const int64_t head = lesser(round_up(first, each) - first, count);
  const int64_t start = ceil_div(first, each);
  const int64_t whole = (count - head) / each;
  const int64_t tail = count - head - whole * each;
  if (head > 0)
    copy_elements(input.select(0, first / each), first % each, target.narrow(0, 0, head));
  if (whole > 0)
    copy_elements(input.narrow(0, start, whole), 0, target.narrow(0, head, whole * each));
  if (tail > 0)
    copy_elements(input.select(0, start + whole), 0, target.narrow(0, count - tail, tail));
}

void hash_through_buffer(const Tensor& input, Blake3Problem task) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  const Rows all = task.rows;
  const int64_t width = input.element_size();
  const int64_t window = window_bytes(input.device());
  const Tensor buffer =
      empty_on_device_of(input, {lesser(input.numel(), window / width)}, input.scalar_type());
  const auto hash = [&](Rows part, int64_t first_byte) {
    copy_elements(input, first_byte / width, buffer.narrow(0, 0, part.count * part.bytes / width));
    part.input = bytes_of(buffer);
    part.stride = part.bytes;
    task.rows = part;
    run_kernel(input.device(), task);
  };
  if (all.bytes <= window) {
    const int64_t step = window / all.bytes;
    for (int64_t row = 0; row < all.count; row += step) hash(all.some(row, step), row * all.bytes);
    return;
  }
  const int64_t runs = ceil_div(all.bytes, window);
  const Tensor nodes = empty_on_device_of(input, {all.count * runs * kNodeBytes}, at::kByte);
  for (int64_t run = 0; run < all.count * runs; ++run) {
    const int64_t start = run % runs * window;
    hash({.bytes = lesser(window, all.bytes - start),
          .output = mutable_bytes_of(nodes) + run * kNodeBytes,
          .is_root = false,
          .first_chunk = all.first_chunk + start / kChunkBytes},
         run / runs * all.bytes + start);
  }
  task.rows = all.above(bytes_of(nodes), runs);
  run_kernel(input.device(), task);
}

// The digests of tensors on one device, on that device. Small strided tensors are copied, a window
// of them at a time, so that they share the launches too.
Tensor digests_on_device(const std::vector<Tensor>& tensors) {
  const at::Device device = tensors[0].device();
  Tensor digests = empty_on_device_of(tensors[0], {std::ssize(tensors), kNodeBytes}, at::kByte);
  std::vector<Blake3ListProblem::Message> messages;
  std::vector<Tensor> copies;
  int64_t copied = 0;
  const auto flush = [&] {
    run_kernel(device, Blake3ListProblem{messages});
    messages.clear();
    copies.clear();
    copied = 0;
  };
  std::byte* output = mutable_bytes_of(digests);
  for (const Tensor& tensor : tensors) {
    const int64_t bytes = byte_count(tensor);
    if (row_stride(tensor, 1)) {
      messages.push_back({bytes_of(tensor), bytes, output});
    } else if (bytes > window_bytes(device) / 2) {
      hash_rows(tensor, tensor.dim(), {.mode = {}, .rows = {.output = output}});
    } else {
      if (copied + bytes > window_bytes(device)) flush();
      copied += bytes;
      copies.push_back(empty_on_device_of(tensor, {tensor.numel()}, tensor.scalar_type()));
      copy_elements(tensor, 0, copies.back());
      messages.push_back({bytes_of(copies.back()), bytes, output});
    }
    output += kNodeBytes;
  }
  flush();
  return digests;
}

}  // namespace

int64_t byte_count(const Tensor& tensor) {
  constexpr int64_t kMaxBytes = int64_t{1} << 46;
  TORCH_CHECK(tensor.numel() <= kMaxBytes / tensor.element_size(), "thops::blake3(): input has ",
              tensor.numel(), " elements, but at most 2^46 bytes can be hashed");
  return tensor.numel() * tensor.element_size();
}

void hash_rows(const Tensor& input, int64_t row_dims, Blake3Problem task) {
  Rows& rows = task.rows;
  rows.count = c10::multiply_integers(input.sizes().slice(0, input.dim() - row_dims));
  rows.bytes = byte_count(input) / rows.count;
  const std::optional<int64_t> stride = row_stride(input, rows.count);
  if (!stride) return hash_through_buffer(input, task);
  rows.input = bytes_of(input);
  rows.stride = *stride;
  run_kernel(input.device(), task);
}

Tensor digests_of(at::TensorList tensors) {
  struct Batch {
    std::vector<Tensor> tensors;
    std::vector<size_t> positions;
    Tensor digests;
  };
  const at::AutoDispatchBelowADInplaceOrView guard;
  std::unordered_map<at::Device, Batch> batches;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Batch& batch = batches[tensors[i].device()];
    batch.tensors.push_back(tensors[i]);
    batch.positions.push_back(i);
  }
  // GPUs go first, so that they work while the CPU does.
  for (const bool is_cpu : {false, true}) {
    for (auto& [device, batch] : batches) {
      if (device.is_cpu() == is_cpu) batch.digests = digests_on_device(batch.tensors);
    }
  }
  Tensor all = at::empty({std::ssize(tensors), kNodeBytes}, at::kByte);
  for (const auto& [device, batch] : batches) {
    const Tensor digests = batch.digests.cpu();
    for (size_t i = 0; i < batch.positions.size(); ++i) {
      std::memcpy(mutable_bytes_of(all) + batch.positions[i] * kNodeBytes,
                  bytes_of(digests) + i * kNodeBytes, kNodeBytes);
    }
  }
  return all;
}

}  // namespace thops::ops
