#include "cpu/fusion/evaluator.h"

#include <algorithm>
#include <cstring>

#include "core/base/arithmetic.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kBlockBytes = 20 << 10;  // of all slots together
// Longer blocks read memory in bursts, with pauses in which the prefetchers run dry.
constexpr int64_t kMaxBlock = 512;

}  // namespace

int64_t Evaluator::block_for(const fuse::Kernel& kernel, int64_t count) {
  int64_t bytes_each = 1;
  for (const auto& slot : kernel.schedule.slots) bytes_each += slot.is_uniform ? 0 : slot.width;
  const int64_t fitting = greater<int64_t>(kBlockBytes / bytes_each / kGroup, 1) * kGroup;
  return std::min({fitting, kMaxBlock, round_up(greater<int64_t>(count, 1), kGroup)});
}

Evaluator::Evaluator(const fuse::Kernel& kernel, int64_t block, const View* views)
    : schedule_(kernel.schedule),
      block_(block),
      views_(views),
      inputs_(static_cast<int>(kernel.inputs.size())),
      operand_count_(inputs_ + static_cast<int>(kernel.outputs.size())),
      operands_(operand_count_),
      slots_(std::ssize(schedule_.slots)),
      routines_(std::ssize(schedule_.per_block)) {
  const auto bytes_of = [&](const fuse::Schedule::Slot& slot) {
    return slot.width * (slot.is_uniform ? kGroup : block);
  };
  int64_t bytes = 0;
  for (const auto& slot : schedule_.slots) bytes += bytes_of(slot);
  memory_.reserve(bytes);
  std::byte* next = memory_.data();
  for (int i = 0; i < std::ssize(schedule_.slots); next += bytes_of(schedule_.slots[i++])) {
    const auto [width, is_uniform] = schedule_.slots[i];
    slots_[i] = {next, is_uniform ? 0 : width * kGroup};
    if (i >= operand_count_) continue;
    operands_[i] = {next, width, is_uniform, false, false};
    if (is_uniform) fill_group(next, views[i].data, width);
  }
  for (const auto& step : schedule_.once) routine_for(step)(step, slots_.data(), 1);
  for (int i = 0; i < std::ssize(schedule_.per_block); ++i)
    routines_[i] = routine_for(schedule_.per_block[i]);
}

void Evaluator::run(Space space, int64_t first, int64_t count, const fuse::OperandSet& added) {
  if (operand_count_ == 0) return;
  for (int i = 0; i < operand_count_; ++i) {
    Operand& operand = operands_[i];
    operand.is_dense = !operand.is_uniform && is_dense(space, views_[i].strides);
    operand.is_added = i >= inputs_ && i - inputs_ < fuse::kMaxOperands && added[i - inputs_];
  }
  while (count > 0) {
    const int64_t taken = count < kGroup ? count : lesser(block_, count / kGroup * kGroup);
    run_block(Place(space, first), taken);
    first += taken;
    count -= taken;
  }
}

// Routines would run past the end of a partial group, so that one goes through the buffers.
bool Evaluator::point_in_place(int index, const Place& first, int64_t count) {
  const Operand& operand = operands_[index];
  const View& view = views_[index];
  const Space sizes = first.space;
  const bool is_in_one_row = first.at[0] + count <= sizes[0];
  const auto element = [&] { return view.data + first.offset_in(view) * operand.width; };
  slots_[index] = {operand.buffer, int64_t{operand.width} * kGroup};
  if (index < inputs_ && is_in_one_row && view.strides[0] == 0) {
    fill_group(operand.buffer, element(), operand.width);
    slots_[index].advance = 0;
    return true;
  }
  if (count < kGroup || operand.is_added || (!operand.is_dense && view.strides[0] != 1))
    return false;
  if (!operand.is_dense && !is_in_one_row) {
    const bool has_group_rows =
        sizes[0] == kGroup && first.at[0] == 0 && first.at[1] + count / kGroup <= sizes[1];
    if (!has_group_rows) return false;
    slots_[index].advance = view.strides[1] * operand.width;
  }
  slots_[index].data = element();
  return true;
}

void Evaluator::run_block(const Place& first, int64_t count) {
  for (int i = 0; i < operand_count_; ++i) {
    const Operand& operand = operands_[i];
    if (operand.is_uniform || point_in_place(i, first, count) || i >= inputs_) continue;
    // Leftovers could be subnormal, which is slow.
    if (count < kGroup) std::memset(operand.buffer, 0, size_t{kGroup} * operand.width);
    gather(views_[i], operand.width, first, count, operand.buffer);
  }
  const auto groups = static_cast<int>(ceil_div(count, kGroup));
  const Routine* routine = routines_.data();
  for (const auto& step : schedule_.per_block) (*routine++)(step, slots_.data(), groups);
  for (int i = inputs_; i < operand_count_; ++i) {
    const Operand& operand = operands_[i];
    if (slots_[i].data == operand.buffer)
      (operand.is_added ? add_into : scatter)(views_[i], operand.width, first, count,
                                              operand.buffer);
  }
}

}  // namespace thops::cpu::THOPS_ISA
