// Runs every step of the schedule on one block of elements before the next block, so that the
// temporaries never leave L1. Operands that lie as the outputs do are used in place.
#include <algorithm>
#include <cstring>

#include "core/base/arithmetic.h"
#include "cpu/fusion/routines.h"
#include "cpu/runtime/host.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kBlockBytes = 20 << 10;  // of all slots together
// Longer blocks read memory in bursts, with pauses in which the prefetchers run dry.
constexpr int64_t kMaxBlock = 512;
constexpr int64_t kStepsPerThread = 64 << 10;  // times elements
constexpr int kMaxDims = 64;

// Copies `count` elements, from `position` on, row by row.
template <class Word>
void gather(const FusedProblem& problem, const FusedProblem::Input& input, const int64_t* position,
            int64_t offset, int64_t count, std::byte* buffer) {
  const int64_t* sizes = problem.sizes.data();
  const int64_t* strides = input.strides;
  const int64_t stride = strides[0];
  int64_t at[kMaxDims];
  std::copy_n(position, problem.sizes.size(), at);
  auto* target = reinterpret_cast<Word*>(buffer);
  offset -= at[0] * stride;
  for (int64_t column = at[0];; column = 0) {
    const int64_t taken = lesser(sizes[0] - column, count);
    const Word* source = reinterpret_cast<const Word*>(input.data) + offset + column * stride;
    if (stride == 0) {
      std::fill_n(target, taken, *source);
    } else {
      for (int64_t i = 0; i < taken; ++i) target[i] = source[i * stride];
    }
    count -= taken;
    if (count == 0) return;
    target += taken;
    size_t dim = 1;
    for (; ++at[dim] == sizes[dim]; at[dim++] = 0) offset -= (sizes[dim] - 1) * strides[dim];
    offset += strides[dim];
  }
}

// One thread's buffers.
class Evaluator {
 public:
  Evaluator(const FusedProblem& problem, int64_t block)
      : problem_(problem),
        schedule_(problem.kernel.schedule),
        slots_(std::ssize(schedule_.slots)),
        routines_(std::ssize(schedule_.per_block)) {
    const auto bytes_of = [&](const fuse::Schedule::Slot& slot) {
      return slot.width * (slot.is_uniform ? kGroup : block);
    };
    int64_t bytes = 0;
    for (const auto& slot : schedule_.slots) bytes += bytes_of(slot);
    memory_.reserve(bytes);
    std::byte* next = memory_.data();
    for (size_t i = 0; i < schedule_.slots.size(); next += bytes_of(schedule_.slots[i++])) {
      slots_[i] = {next, schedule_.slots[i].is_uniform ? 0 : schedule_.slots[i].width * kGroup};
      if (i < problem.inputs.size() + problem.outputs.size()) buffers_[i] = next;
    }
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
      is_dense_[i] = problem.is_dense(problem.inputs[i]);
      for (int64_t lane = 0, width = width_of(i); is_uniform(i) && lane < kGroup; ++lane)
        std::memcpy(buffers_[i] + lane * width, problem.inputs[i].data, width);
    }
    for (const auto& step : schedule_.once) routine_for(step)(step, slots_.data(), 1);
    for (size_t i = 0; i < schedule_.per_block.size(); ++i)
      routines_[i] = routine_for(schedule_.per_block[i]);
  }

  void run(int64_t first, int64_t count) {
    // Routines would run past the end of a partial group, so that one goes through the buffers.
    const bool is_whole = count % kGroup == 0;
    point_at_inputs(first, count, is_whole);
    const size_t inputs = problem_.inputs.size();
    const auto output = [&](size_t slot) {
      return problem_.outputs[slot - inputs] + first * width_of(slot);
    };
    for (size_t slot = inputs; slot < inputs + problem_.outputs.size(); ++slot)
      slots_[slot].data = is_whole ? output(slot) : buffers_[slot];
    const auto groups = static_cast<int>(ceil_div(count, kGroup));
    const Routine* routine = routines_.data();
    for (const auto& step : schedule_.per_block) (*routine++)(step, slots_.data(), groups);
    for (size_t slot = inputs; !is_whole && slot < inputs + problem_.outputs.size(); ++slot)
      std::memcpy(output(slot), buffers_[slot], count * width_of(slot));
  }

 private:
  int64_t width_of(size_t slot) const { return schedule_.slots[slot].width; }
  bool is_uniform(size_t slot) const { return schedule_.slots[slot].is_uniform; }

  void point_at_inputs(int64_t first, int64_t count, bool is_whole) {
    const std::span<const int64_t> sizes = problem_.sizes;
    int64_t position[kMaxDims];
    position[0] = first;
    for (size_t dim = 0; dim + 1 < sizes.size(); ++dim) {
      position[dim + 1] = quotient(position[dim], sizes[dim]);
      position[dim] -= position[dim + 1] * sizes[dim];
    }
    for (size_t i = 0; i < problem_.inputs.size(); ++i) {
      if (is_uniform(i)) continue;
      const FusedProblem::Input& input = problem_.inputs[i];
      int64_t offset = 0;
      for (size_t dim = 0; dim < sizes.size(); ++dim) offset += position[dim] * input.strides[dim];
      if (is_whole &&
          (is_dense_[i] || (input.strides[0] == 1 && position[0] + count <= sizes[0]))) {
        slots_[i].data = const_cast<std::byte*>(input.data) + offset * width_of(i);
        continue;
      }
      slots_[i].data = buffers_[i];
      const auto copy = width_of(i) == 1   ? gather<uint8_t>
                        : width_of(i) == 2 ? gather<uint16_t>
                        : width_of(i) == 4 ? gather<uint32_t>
                                           : gather<uint64_t>;
      copy(problem_, input, position, offset, count, buffers_[i]);
      // Leftovers could be subnormal, which is slow.
      std::memset(buffers_[i] + count * width_of(i), 0,
                  (round_up(count, kGroup) - count) * width_of(i));
    }
  }

  const FusedProblem& problem_;
  const fuse::Schedule& schedule_;
  Buffer<Slot> slots_;
  Buffer<Routine> routines_;
  Buffer<std::byte> memory_;
  std::byte* buffers_[2 * fuse::kMaxOperands];
  fuse::OperandSet is_dense_;
};

}  // namespace

void fused(const FusedProblem& problem) {
  const fuse::Schedule& schedule = problem.kernel.schedule;
  int64_t bytes_each = 0;
  for (const auto& slot : schedule.slots) bytes_each += slot.is_uniform ? 0 : slot.width;
  const int64_t fitting = greater<int64_t>(kBlockBytes / bytes_each / kGroup, 1) * kGroup;
  const int64_t block = std::min({fitting, kMaxBlock, round_up(problem.count, kGroup)});
  const int64_t grain = grain_for(block * (std::ssize(schedule.per_block) + 1), kStepsPerThread);
  parallel_for(ceil_div(problem.count, block), grain, [&](int64_t begin, int64_t end) {
    Evaluator evaluator(problem, block);
    for (int64_t first = begin * block; first < end * block; first += block)
      evaluator.run(first, lesser(block, problem.count - first));
  });
}

}  // namespace thops::cpu::THOPS_ISA
