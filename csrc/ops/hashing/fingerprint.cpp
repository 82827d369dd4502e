// Version 1 of the encoding in docs/checkpoints.md, for tensors and flat dicts of them. Users store
// its results, so it must never change. thops/_fingerprints has the rest of it.
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <map>

#include "ops/hashing/tensor_bytes.h"
#include "ops/support/registration.h"
#include "thops/hashing.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

using blake3_tree::kNodeBytes;

void check_readable(const Tensor& tensor, std::string_view name) {
  TORCH_CHECK_VALUE(tensor.defined(), "thops::fingerprint(): '", name, "' is an undefined tensor");
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == at::kStrided && !tensor.is_quantized() &&
                                  !tensor.is_nested() && (tensor.is_cpu() || tensor.is_cuda()),
                              "thops::fingerprint(): '", name, "' is a ", tensor.toString(),
                              ", but must be a dense tensor on the CPU or a CUDA device");
}

Tensor digests_compute(at::TensorList tensors) {
  for (const Tensor& tensor : tensors) check_readable(tensor, "input");
  return digests_of(tensors);
}

constexpr Operator<digests_compute> kDigests("_digests(Tensor[] tensors) -> Tensor");

std::string number(int64_t value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string sized(std::string_view text) {
  return number(std::ssize(text)).append(text);
}

std::vector<std::string> encode_tensors(const NamedTensors& named) {
  std::vector<Tensor> tensors;
  for (const auto& [name, tensor] : named) {
    check_readable(tensor, name);
    tensors.push_back(tensor);
  }
  const Tensor digests = kDigests(tensors);
  const auto* digest = static_cast<const char*>(digests.const_data_ptr());
  std::vector<std::string> records;
  for (const Tensor& tensor : tensors) {
    std::string record =
        't' + sized(c10::getDtypeNames(tensor.scalar_type()).first) + number(tensor.dim());
    for (const int64_t size : tensor.sizes()) record += number(size);
    records.push_back(record.append(digest, kNodeBytes));
    digest += kNodeBytes;
  }
  return records;
}

using Records = std::map<std::string, std::string>;

// By encoded name, in the encoding's order: strings compare as unsigned bytes.
Records records_of(const NamedTensors& named, const std::string* encoded) {
  Records records;
  for (const auto& [name, tensor] : named) {
    TORCH_CHECK_VALUE(records.emplace('s' + sized(name), *encoded++).second,
                      "thops::fingerprint(): two tensors are named '", name,
                      "', but names must differ");
  }
  return records;
}

std::string hex_digest(std::string encoding) {
  const Tensor digest =
      thops::blake3(at::from_blob(encoding.data(), {std::ssize(encoding)}, at::kByte), std::nullopt,
                    {.context = "thops fingerprint 1"});
  std::string hex;
  for (const uint8_t byte : at::ArrayRef(digest.const_data_ptr<uint8_t>(), kNodeBytes)) {
    for (const int digit : {byte >> 4, byte & 15}) hex += "0123456789abcdef"[digit];
  }
  return hex;
}

std::string fingerprint_named(const std::vector<std::string>& names,
                              const std::vector<Tensor>& tensors) {
  TORCH_CHECK_VALUE(names.size() == tensors.size(), "thops::fingerprint(): got ", names.size(),
                    " names for ", tensors.size(), " tensors, but needs one for each");
  NamedTensors named;
  for (size_t i = 0; i < names.size(); ++i) named.emplace_back(names[i], tensors[i]);
  return thops::fingerprint(named);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kDigests.define(library);
  kDigests.implement(library, c10::DispatchKey::CompositeExplicitAutograd,
                     torch::CppFunction(digests_compute));
  library.def("fingerprint(Tensor tensor) -> str",
              [](const Tensor& tensor) { return thops::fingerprint(tensor); });
  library.def("fingerprint.named(str[] names, Tensor[] tensors) -> str", fingerprint_named);
  kDigests.skip_autograd(library);
  kDigests.keep_views(library);
}

}  // namespace ops

std::string fingerprint(const Tensor& tensor) {
  return ops::hex_digest(ops::encode_tensors({{"tensor", tensor}})[0]);
}

std::string fingerprint(const NamedTensors& tensors) {
  std::string encoding = 'd' + ops::number(std::ssize(tensors));
  for (const auto& [name, record] : ops::records_of(tensors, ops::encode_tensors(tensors).data()))
    encoding.append(name).append(record);
  return ops::hex_digest(std::move(encoding));
}

std::vector<std::string> differences(const NamedTensors& first, const NamedTensors& second) {
  NamedTensors both = first;
  both.insert(both.end(), second.begin(), second.end());
  const std::vector<std::string> encoded = ops::encode_tensors(both);
  std::vector<std::pair<std::string, std::string>> unmatched;
  std::ranges::set_symmetric_difference(ops::records_of(first, encoded.data()),
                                        ops::records_of(second, encoded.data() + first.size()),
                                        std::back_inserter(unmatched));
  std::vector<std::string> names;
  names.reserve(unmatched.size());
  for (const auto& [name, record] : unmatched) names.push_back(name.substr(1 + sizeof(int64_t)));
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace thops
