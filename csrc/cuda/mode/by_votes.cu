#include "cuda/mode/strategies.h"
#include "cuda/primitives/byte_masks.cuh"
#include "cuda/primitives/slices/alignment.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

using Key = int8_t;

constexpr int kThreads = 256;
constexpr int kPerWord = 4;
constexpr uint32_t kOnes = 0x01010101;

// A thread has four slices, a byte of each in every word, and compares all pairs of words. The
// first of some equal elements has the most equal ones after it.
template <int Capacity>
__global__ void __launch_bounds__(kThreads)
    mode_of_votes(const __grid_constant__ ModeTask<Key> task) {
  const SlicePlan& plan = task.input.plan;
  const KeyCodec<Key>& codec = task.input.codec;
  const auto length = static_cast<int>(plan.length);
  const int64_t first_slice = int64_t{blockIdx.x} * kThreads * kPerWord;
  const int64_t own = lesser<int64_t>(first_slice + threadIdx.x * kPerWord, plan.slices - kPerWord);
  const Key* source = task.input.data + plan.locate(own).input;
  uint32_t words[Capacity];
#pragma unroll
  for (int i = 0; i < Capacity; ++i, source += plan.stride)
    words[i] = i < length ? __ldg(reinterpret_cast<const uint32_t*>(source)) : 0;
  const uint32_t to_ordinals = key_ordinal(codec.flip) * kOnes;
#pragma unroll
  for (uint32_t& word : words)
    word = (codec.truth_bits != 0 ? nonzero_tops(word) >> 7 : word) ^ to_ordinals;

  // Three bytes, from the top down: the length less the count, the ordinal and the position.
  uint32_t scores[kPerWord] = {~0U, ~0U, ~0U, ~0U};
  uint32_t others[Capacity];
#pragma unroll
  for (int j = 0; j < Capacity; ++j) {
    others[j] = j < length ? j * kOnes : ~0U;
    if (j >= length) continue;
#pragma unroll
    for (int i = 0; i < j; ++i) others[i] += nonzero_tops(words[i] ^ words[j]) >> 7;
  }
#pragma unroll
  for (int i = 0; i < Capacity; ++i) {
#pragma unroll
    for (int s = 0; s < kPerWord; ++s)
      scores[s] = lesser(scores[s],
                         __byte_perm(words[i], others[i], 0x11 * s + 0x40) % (1 << 16) * 256 + i);
  }

  // Neighbouring threads write neighbouring results.
  auto* handed = SharedArena().take<uint32_t>(0);
  reinterpret_cast<uint4*>(handed)[threadIdx.x] = {scores[0], scores[1], scores[2], scores[3]};
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kPerWord; ++i) {
    const int number = i * kThreads + threadIdx.x;
    if (first_slice + number >= plan.slices) return;
    const uint32_t score = handed[number];
    const int64_t place = plan.locate(first_slice + number).output;
    task.values[place] = codec.decode(key_at_ordinal<Key>(score >> 8));
    task.indices[place] = score % 256;
    if (task.counts != nullptr) task.counts[place] = length - (score >> 16);
  }
}

}  // namespace

bool fits_mode_by_votes(const KeyedSlices<Key>& input) {
  const SlicePlan& plan = input.plan;
  const int64_t strides = batch_strides(plan, 1) | plan.stride | plan.batch[0].size;
  return plan.length <= 16 && plan.batch[0].input_stride == 1 &&
         (reinterpret_cast<uintptr_t>(input.data) | strides) % kPerWord == 0;
}

void mode_by_votes(Context& context, const ModeTask<Key>& task) {
  const SlicePlan& plan = task.input.plan;
  launch(context, plan.length <= 8 ? mode_of_votes<8> : mode_of_votes<16>,
         {ceil_div(plan.slices, kThreads * kPerWord), kThreads, shared_bytes_for<uint4>(kThreads)},
         task);
}

}  // namespace thops::cuda
