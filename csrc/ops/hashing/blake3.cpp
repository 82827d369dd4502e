#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <cstring>

#include "ops/hashing/tensor_bytes.h"
#include "ops/support/checks.h"
#include "ops/support/device.h"
#include "ops/support/registration.h"
#include "ops/support/vmap.h"
#include "thops/hashing.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

using namespace blake3_tree;
using Context = std::optional<std::string_view>;

constexpr int64_t kMaxLength = int64_t{1} << 40;

// No message shows the key, which is a secret.
Mode checked_mode(const Tensor& self, at::OptionalIntArrayRef key, Context context) {
  TORCH_CHECK_VALUE(!key || !context,
                    "thops::blake3(): got both key and context, but takes at most one of them");
  Mode mode;
  auto* key_bytes = reinterpret_cast<std::byte*>(mode.key);
  if (key) {
    TORCH_CHECK_VALUE(key->size() == sizeof mode.key, "thops::blake3(): key has ", key->size(),
                      " bytes, but must have 32");
    for (const int64_t byte : *key) {
      TORCH_CHECK_VALUE(byte >= 0 && byte <= 255,
                        "thops::blake3(): key holds a number outside [0, 255], but must be bytes");
      *key_bytes++ = static_cast<std::byte>(byte);
    }
    mode.flags = kKeyed;
  } else if (context) {
    // Inductor copies a traced string into a comment of its code, which a line break would end.
    TORCH_CHECK_VALUE(
        !self.is_meta() || std::ranges::none_of(*context, [](unsigned char c) { return c < ' '; }),
        "thops::blake3(): context holds a line break or another control character, but must not "
        "when the call is compiled or exported");
    cpu_kernels().blake3({.mode = {.flags = kContext},
                          .rows = {.input = reinterpret_cast<const std::byte*>(context->data()),
                                   .bytes = std::ssize(*context),
                                   .output = key_bytes}});
    mode.flags = kKeyMaterial;
  }
  return mode;
}

Tensor new_digests(const Tensor& self, c10::SymDimVector sizes, const c10::SymInt& length) {
  TORCH_CHECK_VALUE(length >= 0 && length <= kMaxLength, "thops::blake3(): length is ", length,
                    ", but must be in [0, 2^40]");
  sizes.push_back(length);
  return empty_on_device_of(self, sizes, at::kByte);
}

void fill_digests(const Tensor& input, int64_t row_dims, Blake3Problem task,
                  const Tensor& digests) {
  if (digests.numel() == 0) return;
  task.rows.output = static_cast<std::byte*>(digests.mutable_data_ptr());
  task.rows.length = digests.size(-1);
  hash_rows(input, row_dims, task);
}

Tensor blake3_compute(const Tensor& self, std::optional<int64_t> dim, at::OptionalIntArrayRef key,
                      Context context, c10::SymInt length) {
  const Mode mode = checked_mode(self, key, context);
  if (dim) dim = wrap_dim("blake3", *dim, self.dim());
  c10::SymDimVector sizes;
  for (int64_t each = 0; dim && each < self.dim(); ++each) {
    if (each != *dim) sizes.push_back(self.sym_size(each));
  }
  Tensor digests = new_digests(self, sizes, length);
  if (self.is_meta()) return digests;
  const at::AutoDispatchBelowADInplaceOrView guard;
  const bool moves = dim && *dim < self.dim() - 1;
  fill_digests(moves ? self.movedim(*dim, -1) : self, self.dim() - std::ssize(sizes),
               {.mode = mode, .rows = {}}, digests);
  return digests;
}

constexpr Operator<blake3_compute> kBlake3(
    "blake3(Tensor self, int? dim=None, *, int[]? key=None, str? context=None, "
    "SymInt length=32) -> Tensor");

Tensor blake3_vmap(const Tensor& self, std::optional<int64_t> dim, at::OptionalIntArrayRef key,
                   Context context, c10::SymInt length) {
  const VmapInput batch(self);
  if (!batch.is_batched()) return kBlake3(self, dim, key, context, std::move(length));
  const int64_t shifted = dim ? physical_dim("blake3", self, *dim) : 1;
  const Tensor input = dim && self.dim() > 0 ? batch.physical() : batch.flat();
  return batch.wrap(kBlake3(input, shifted, key, context, std::move(length)));
}

// A part of the tree. `self` is a run of a message that starts at `first_chunk`, or, without one, a
// list of the nodes of such runs. A `length` asks for the root's output rather than a node.
Tensor subtree_compute(const Tensor& self, std::optional<int64_t> first_chunk,
                       at::OptionalIntArrayRef key, Context context, std::optional<int64_t> length,
                       int64_t chunks_per_thread) {
  const Mode mode = checked_mode(self, key, context);
  const bool holds_nodes = !first_chunk;
  TORCH_CHECK_VALUE(!holds_nodes || (self.scalar_type() == at::kByte && self.dim() == 2 &&
                                     self.size(0) >= 2 && self.size(1) == kNodeBytes),
                    "thops::_blake3_subtree(): nodes must be two or more rows of 32 bytes");
  TORCH_CHECK_VALUE(holds_nodes || *first_chunk == 0 || (*first_chunk > 0 && !length),
                    "thops::_blake3_subtree(): first_chunk is ", *first_chunk,
                    ", but must not be negative, and must be 0 for a root");
  TORCH_CHECK_VALUE(chunks_per_thread >= 0 &&
                        chunks_per_thread <= Blake3Problem::kMaxChunksPerThread &&
                        (chunks_per_thread & (chunks_per_thread - 1)) == 0,
                    "thops::_blake3_subtree(): chunks_per_thread is ", chunks_per_thread,
                    ", but must be 0, 1, 2, 4, 8 or 16");
  Tensor digest = new_digests(self, {}, length.value_or(kNodeBytes));
  if (self.is_meta()) return digest;
  // The copy aligns the nodes.
  fill_digests(holds_nodes ? self.clone(at::MemoryFormat::Contiguous) : self, self.dim(),
               {mode,
                {.is_root = length.has_value(),
                 .holds_nodes = holds_nodes,
                 .first_chunk = first_chunk.value_or(0)},
                static_cast<int>(chunks_per_thread)},
               digest);
  return digest;
}

constexpr Operator<subtree_compute> kSubtree(
    "_blake3_subtree(Tensor self, int? first_chunk, *, int[]? key=None, str? context=None, "
    "int? length=None, int chunks_per_thread=0) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kBlake3.define_kernel(library, nullptr, blake3_vmap);
  kSubtree.define_kernel(library, nullptr, nullptr);
  for (const Schema& each : std::initializer_list<Schema>{kBlake3, kSubtree}) {
    each.skip_autograd(library);
    each.keep_views(library);
  }
}

}  // namespace ops

Tensor blake3(const Tensor& self, std::optional<int64_t> dim, const Blake3Options& options) {
  std::optional<std::vector<int64_t>> key;
  if (options.key) key.emplace(options.key->begin(), options.key->end());
  return ops::kBlake3(self, dim, key ? at::OptionalIntArrayRef(*key) : std::nullopt,
                      options.context, options.length);
}

}  // namespace thops
