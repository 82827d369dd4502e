#include "ops/tuning/workloads.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/accumulate.h>

#include <cmath>

#include "core/base/arithmetic.h"
#include "core/tuning/routing_log.h"
#include "thops/filters.h"
#include "thops/layout.h"

namespace thops::ops {
namespace {

int64_t sample_bytes(SizeClass size, at::Device device) {
  if (size == SizeClass::Large) return (device.is_cpu() ? 64 : 128) << 20;
  return size == SizeClass::Small ? 256 << 10 : 8 << 20;
}

// Scrambled bits. A random tensor would move the user's generator on.
at::Tensor make_input(at::IntArrayRef shape, at::ScalarType dtype, at::Device device) {
  const int64_t count = c10::multiply_integers(shape);
  const int64_t words = ceil_div(count * static_cast<int64_t>(at::elementSize(dtype)), 8);
  const at::Tensor bits = at::arange(words, at::device(device).dtype(at::kLong));
  bits.mul_(0x5851f42d4c957f2d).bitwise_xor_(bits.__rshift__(29));
  return bits.view(dtype).narrow(0, 0, count).view(shape);
}

Workload permutation(at::IntArrayRef shape, const std::vector<int64_t>& dims, TuningKey key,
                     at::Device device) {
  constexpr at::ScalarType kTypes[] = {at::kByte, at::kShort, at::kInt, at::kLong,
                                       at::kComplexDouble};
  const at::Tensor input = make_input(shape, kTypes[ceil_log2(key.element_bytes)], device);
  at::Tensor expected = input.permute(dims).contiguous();
  return {[input, dims, out = at::empty_like(expected)] {
            return thops::permute_out(out, input, dims);
          },
          std::move(expected)};
}

// The CPU's kernel is the reference.
Workload gaussian(at::IntArrayRef shape, int64_t size, TuningKey key, at::Device device) {
  constexpr at::ScalarType kTypes[] = {at::kByte, at::kHalf, at::kFloat, at::kDouble};
  const at::Tensor input =
      make_input(shape, at::kByte, device).to(kTypes[ceil_log2(key.element_bytes)]);
  const auto blur = [size](const at::Tensor& image) {
    // A generated kernel has no parameters, and would take the place of those that do.
    RoutingLog tunable{
        .forced = {"cuda/linear_filter/strips", "cuda/linear_filter/separable_tiles"}, .taken = {}};
    watch_routing(&tunable);
    const auto ends_watch = c10::make_scope_exit([] { watch_routing(nullptr); });
    return thops::gaussian_filter(image, size, static_cast<double>(size) / 6);
  };
  return {[input, blur] { return blur(input); }, blur(input.cpu()).to(device)};
}

}  // namespace

std::vector<Workload> workloads_for(TuningKey key, at::Device device) {
  const int64_t count = sample_bytes(key.size, device) / key.element_bytes;
  const int64_t side = ceil_pow2(static_cast<int64_t>(std::sqrt(count)));
  if (key.kernel == Tunable::CudaSeparable || key.kernel == Tunable::CudaWideSeparable) {
    // One large image, and a batch of the size that networks take.
    const int64_t narrow = key.element_bytes == 1 ? 3 : 5;
    const int64_t size = key.kernel == Tunable::CudaSeparable ? narrow : 19;
    return {gaussian({count / side, side}, size, key, device),
            gaussian({ceil_div(count, 224 * 224), 224, 224}, size, key, device)};
  }
  if (key.kernel == Tunable::CpuPermute) {
    // Rows that stay, or dims too short for tiles
    if (key.element_bytes == 16) {
      return {permutation({count / 512, 32, 16}, {1, 0, 2}, key, device),
              permutation({side / 4, count / side / 2, 8}, {1, 0, 2}, key, device)};
    }
    return {permutation({count / 2310, 7, 11, 10, 3}, {1, 4, 2, 0, 3}, key, device),
            permutation({count / 990, 33, 10, 3}, {3, 1, 0, 2}, key, device)};
  }
  if (key.kernel == Tunable::CudaPermute) {
    // Sizes that allow no tiles
    const int64_t edge = static_cast<int64_t>(std::pow(count, 0.25)) | 1;
    return {permutation({count / side / 3, side + 1, 3}, {1, 0, 2}, key, device),
            permutation({edge, edge, edge / 3 | 1, 3 * edge}, {2, 1, 0, 3}, key, device),
            permutation({count / 2310, 7, 11, 10, 3}, {1, 4, 2, 0, 3}, key, device)};
  }
  if (key.kernel == Tunable::CpuUnalignedTranspose ||
      key.kernel == Tunable::CudaUnalignedTranspose) {
    const int64_t word = greater(4 / key.element_bytes, 1);
    return {permutation({count / side - word, side + word}, {1, 0}, key, device),
            permutation({4, side / 2 + 25 * word, count / side / 2 - 9 * word}, {0, 2, 1}, key,
                        device)};
  }
  // Powers of two compete for cache sets and memory channels; other sizes leave partial tiles.
  return {permutation({count / side, side}, {1, 0}, key, device),
          permutation({4, side / 2 + 64, count / side / 2 - 16}, {0, 2, 1}, key, device)};
}

}  // namespace thops::ops
