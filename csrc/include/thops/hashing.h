#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "thops/api.h"

namespace thops {

struct Blake3Options {
  std::optional<at::ArrayRef<uint8_t>> key = std::nullopt;  // 32 bytes, for the keyed mode
  std::optional<std::string_view> context = std::nullopt;   // derives a key from the tensor instead
  int64_t length = 32;
};

// The digest of the elements as little-endian, row-major bytes: a uint8 tensor on the input's
// device. With a `dim`, one digest for each slice along it.
THOPS_API at::Tensor blake3(const at::Tensor& self, std::optional<int64_t> dim = std::nullopt,
                            const Blake3Options& options = {});

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// 64 hex digits that cover dtypes, shapes, contents and names, but not devices, strides or order.
// They equal Python's for the same tensor, or dict of tensors. These wait for each GPU once.
THOPS_API std::string fingerprint(const at::Tensor& tensor);
THOPS_API std::string fingerprint(const NamedTensors& tensors);

// The names, sorted, that only one side has, or whose tensors have different fingerprints.
THOPS_API std::vector<std::string> differences(const NamedTensors& first,
                                               const NamedTensors& second);

}  // namespace thops
