#include "cpu/fusion/tile.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "core/primitives/fold/order.h"
#include "cpu/fusion/reducers.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using fuse::Node;
using fuse::NodeId;
using fuse::Op;

// A tile of short slices has about this many elements, so that later rounds find it in the cache.
constexpr int64_t kTileElements = 8192;
constexpr int64_t kMaxTileSlices = 512;
constexpr int64_t kMaxKeptBytes = 1 << 20;
// Shorter rows are transposed, since they would spend their time in adding up lanes.
constexpr int64_t kShortestRow = 24;

}  // namespace

Tiling::Tiling(const FusedSlicesProblem& problem)
    : problem(problem),
      is_across(problem.lies_across() ||
                (problem.length < kShortestRow && problem.sizes[problem.slice_rank] >= kGroup / 4)),
      column_dim(is_across ? problem.slice_rank : -1),
      slab_dim(problem.slice_rank + (is_across ? 1 : 0)) {
  const auto rank = static_cast<int>(problem.sizes.size());
  const int64_t length = greater<int64_t>(problem.length, 1);
  const int64_t fitting = std::clamp<int64_t>(kTileElements / length, 1, kMaxTileSlices);
  if (is_across) {
    // The evaluator reads rows of one group, or of a whole block, where they lie.
    const int64_t widest = fitting >= 2 * kGroup ? kMaxTileSlices : kGroup;
    columns = lesser(problem.sizes[column_dim], widest);
  }
  if (slab_dim < rank) slabs = std::clamp<int64_t>(fitting / columns, 1, problem.sizes[slab_dim]);
  for (int dim = problem.slice_rank; dim < rank; ++dim)
    tiles *= ceil_div(problem.sizes[dim], extent(dim));
  chunk = lesser(length, round_up(ceil_div(kTileElements, columns), kLeafLength));
  chunks = ceil_div(problem.length, chunk);

  int64_t kept_bytes = 0;
  for (const NodeId id : problem.kernel.kept_before(problem.kernel.rounds.size()))
    kept_bytes += width_of(problem.kernel.nodes[id].type);
  keeps = kept_bytes * columns * slabs * length <= kMaxKeptBytes;

  strides.reserve(std::ssize(problem.operands) * space_rank());
  int64_t* next = strides.data();
  for (const FusedSlicesProblem::Operand& operand : problem.operands) {
    if (is_across) *next++ = operand.strides[column_dim];
    next = std::copy_n(operand.strides, problem.slice_rank, next);
    *next++ = slab_dim < rank ? operand.strides[slab_dim] : 0;
  }
}

Tile::Tile(const Tiling& tiling)
    : tiling_(tiling),
      kernel_(tiling.problem.kernel),
      origins_(std::ssize(tiling.problem.operands)),
      slots_(std::ssize(kernel_.nodes) + 1),
      tasks_by_stage_(kernel_.rounds.size() + 1) {
  const FusedSlicesProblem& problem = tiling.problem;
  int64_t stride = 1;
  for (int dim = 0; dim < problem.slice_rank; stride *= problem.sizes[dim++]) {
    sizes_[dim + tiling.is_across] = problem.sizes[dim];
    position_strides_[dim + tiling.is_across] = stride;
  }
  if (tiling.is_across) slice_strides_[0] = 1;

  const int64_t slices = tiling.columns * tiling.slabs;
  size_t most_reductions = 0;
  for (const fuse::Round& round : kernel_.rounds)
    most_reductions = greater(most_reductions, round.reductions.size());
  state_bytes_ = leaves_of(problem.length) * slices * kMaxStateBytes;
  states_.reserve(static_cast<int64_t>(most_reductions) * state_bytes_);

  const auto count = static_cast<NodeId>(kernel_.nodes.size());
  const std::vector<NodeId> kept = kernel_.kept_before(tiling.keeps ? kernel_.rounds.size() : 0);
  const auto width = [&](NodeId id) { return id == count ? 8 : width_of(kernel_.nodes[id].type); };
  const auto varies = [&](NodeId id) { return id < count && kernel_.nodes[id].varies; };
  const auto is_uniform = [&](NodeId id) { return id < count && kernel_.is_uniform[id]; };
  const auto elements = [&](NodeId id) -> int64_t {
    if (!varies(id)) return is_uniform(id) ? kGroup : round_up(slices, kGroup);
    return std::ranges::count(kept, id) * (round_up(slices * problem.length, kGroup) + kGroup);
  };
  int64_t bytes = 0;
  for (NodeId id = 0; id <= count; ++id) bytes += elements(id) * width(id);
  memory_.reserve(bytes);
  std::byte* next = memory_.data();
  for (NodeId id = 0; id <= count; ++id) {
    slots_[id] = {next, is_uniform(id) ? 0 : width(id) * kGroup};
    // Lanes past the last slice are computed too, and must not be subnormal, which is slow.
    if (!varies(id)) std::memset(next, 0, elements(id) * width(id));
    next += elements(id) * width(id);
  }
  for (NodeId id = 0; id < count; ++id) {
    if (is_uniform(id)) compute(id, 1);
    const Op op = kernel_.nodes[id].op;
    if (is_uniform(id) || varies(id) || is_reduction(op)) continue;
    const fuse::Schedule::Step step = step_of(kernel_.nodes, id);
    tasks_by_stage_[kernel_.stages[id]].push_back(
        {step, op == Op::Input || op == Op::Take ? nullptr : routine_for(step)});
  }
}

bool Tile::move_to(int64_t index, int64_t step) {
  const FusedSlicesProblem& problem = tiling_.problem;
  for (int i = 0; i < std::ssize(problem.operands); ++i)
    origins_[i] = step * problem.operands[i].step_stride;
  step_ = step;
  slice_space_[0] = slice_space_[1] = 1;
  for (int dim = problem.slice_rank; dim < std::ssize(problem.sizes); ++dim) {
    int64_t size = problem.sizes[dim];
    const int64_t radix = ceil_div(size, tiling_.extent(dim));
    const int64_t start = index % radix * tiling_.extent(dim);
    index /= radix;
    if (dim == problem.ragged_dim) size = lesser(size, problem.extent - step * size);
    if (start >= size) return false;
    if (dim == tiling_.slab_dim) is_last_ = start + tiling_.slabs >= size;
    if (dim <= tiling_.slab_dim)
      slice_space_[dim == tiling_.slab_dim] = lesser(tiling_.extent(dim), size - start);
    for (int i = 0; i < std::ssize(problem.operands); ++i)
      origins_[i] += start * problem.operands[i].strides[dim];
  }
  const int last = tiling_.space_rank() - 1;
  if (tiling_.is_across) sizes_[0] = columns();
  sizes_[last] = slabs();
  slice_strides_[last] = columns();
  dense_strides_[0] = 1;
  for (int dim = 0; dim < last; ++dim) dense_strides_[dim + 1] = dense_strides_[dim] * sizes_[dim];
  return true;
}

View Tile::by_slice(int64_t operand, int64_t (&strides)[2]) const {
  const View whole = this->operand(operand);
  strides[0] = tiling_.is_across ? whole.strides[0] : 0;
  strides[1] = whole.strides[tiling_.space_rank() - 1];
  return {whole.data, strides, whole.origin};
}

void Tile::take(const Node& node, std::byte* target) const {
  const FusedSlicesProblem& problem = tiling_.problem;
  const Node& input = kernel_.nodes[node.operands[0]];
  const int width = width_of(input.stored);
  const auto* indices = reinterpret_cast<const int64_t*>(slots_[node.operands[1]].data);
  const View view = operand(input.payload);
  for (int64_t slice = 0; slice < columns() * slabs(); ++slice, target += width) {
    const int64_t index = indices[kernel_.is_uniform[node.operands[1]] ? 0 : slice];
    if (problem.length == 0) {
      std::memset(target, 0, width);
      continue;
    }
    if (index < 0 || index >= problem.length) {
      throw std::out_of_range("is " + std::to_string(index) + ", but must be from 0 to " +
                              std::to_string(problem.length - 1));
    }
    const int64_t slab = quotient(slice, columns());
    const Place place(space(), slice + (slab * (problem.length - 1) + index) * columns());
    std::memcpy(target, view.data + place.offset_in(view) * width, width);
  }
}

void Tile::compute(NodeId id, int groups) {
  const Node& node = kernel_.nodes[id];
  if (node.op == Op::Length)
    return fill_group(slots_[id].data, reinterpret_cast<const std::byte*>(&tiling_.problem.length),
                      8);
  if (node.op != Op::Input && node.op != Op::Take) {
    const fuse::Schedule::Step step = step_of(kernel_.nodes, id);
    return routine_for(step)(step, slots_.data(), groups);
  }
  const DType stored = node.op == Op::Take ? kernel_.nodes[node.operands[0]].stored : node.stored;
  const auto spare = static_cast<int>(kernel_.nodes.size());
  std::byte* elements = slots_[stored == node.type ? id : spare].data;
  if (node.op == Op::Take) {
    take(node, elements);
  } else if (kernel_.is_uniform[id]) {
    fill_group(elements, tiling_.problem.operands[node.payload].data, width_of(stored));
  } else {
    int64_t strides[2];
    gather(by_slice(node.payload, strides), width_of(stored), Place(slice_space_, 0),
           columns() * slabs(), elements);
  }
  if (stored == node.type) return;
  slots_[spare].advance = int64_t{width_of(stored)} * kGroup;
  const fuse::Schedule::Step step{Op::Convert, stored, node.type, id, {spare, spare, spare}, 0};
  routine_for(step)(step, slots_.data(), groups);
}

void Tile::advance_to(int stage) {
  const int64_t slices = columns() * slabs();
  for (size_t i = 0; stage > 0 && i < kernel_.rounds[stage - 1].reductions.size(); ++i) {
    const NodeId id = kernel_.rounds[stage - 1].reductions[i];
    const Node& node = kernel_.nodes[id];
    reducer_for(node.op, kernel_.nodes[node.operands[0]].type)
        .finish(states(i), slices, tiling_.problem.length, slots_[id].data);
  }
  const auto groups = static_cast<int>(ceil_div(slices, kGroup));
  for (const auto& [step, routine] : tasks_by_stage_[stage])
    routine != nullptr ? routine(step, slots_.data(), groups) : compute(step.target, groups);
}

void Tile::write_outputs() {
  const int64_t slices = columns() * slabs();
  const auto spare = static_cast<int>(kernel_.nodes.size());
  for (int i = 0; i < std::ssize(kernel_.outputs); ++i) {
    if (kernel_.output_varies[i]) continue;
    const auto [id, type] = kernel_.outputs[i];
    slots_[spare].advance = int64_t{width_of(type)} * kGroup;
    const fuse::Schedule::Step step{Op::Convert, kernel_.nodes[id].type, type,
                                    spare,       {id, id, id},           0};
    routine_for(step)(step, slots_.data(), static_cast<int>(ceil_div(slices, kGroup)));
    int64_t strides[2];
    scatter(by_slice(std::ssize(kernel_.inputs) + i, strides), width_of(type),
            Place(slice_space_, 0), slices, slots_[spare].data);
  }
}

}  // namespace thops::cpu::THOPS_ISA
