#include "cpu/fusion/compiled_round.h"

#include <algorithm>

#include "core/primitives/fold/order.h"

namespace thops::cpu::THOPS_ISA {

namespace {

// Longer rows would push each other out of L2.
constexpr int64_t kLongestPrefetched = 1 << 15;

}  // namespace

CompiledRound::CompiledRound(const Tiling& tiling, size_t index)
    : tiling_(tiling),
      kernel_(tiling.problem.kernel),
      round_(kernel_.rounds[index]),
      sketches_(kernel_.parts[tiling.keeps][index].sketches),
      index_(index) {
  if (tiling.is_across || tiling.problem.slice_rank > 1) return;
  const std::vector<fuse::Node>& nodes = kernel_.nodes;
  for (const fuse::Sketch& sketch : sketches_) {
    for (const fuse::NodeId id : sketch.leaves) {
      if (nodes[id].varies && nodes[id].op == fuse::Op::Input && !is_contiguous(nodes[id].payload))
        return;
    }
  }
  auto sketch = sketches_.begin();
  for (const int output : round_.outputs) {
    if (!is_contiguous(std::ssize(kernel_.inputs) + output)) return;
    const auto [id, type] = kernel_.outputs[output];
    stores_.push_back(find_store(*sketch++, nodes[id].type, type));
  }
  for (size_t i = 0; tiling.keeps && i < round_.kept.size(); ++i) {
    const DType type = nodes[round_.kept[i]].type;
    stores_.push_back(find_store(*sketch++, type, type));
  }
  for (const fuse::NodeId id : round_.reductions)
    folds_.push_back(find_fold(*sketch++, nodes[nodes[id].operands[0]].type, nodes[id].op));
  is_complete_ = std::ranges::count(stores_, nullptr) + std::ranges::count(folds_, nullptr) == 0;
}

Rows CompiledRound::rows_of(const Tile& tile, const View& view, DType type, int64_t start) const {
  return {view.data + (view.origin + start * view.strides[0]) * width_of(type),
          tile.slabs() > 1 ? view.strides[1] * width_of(type) : 0};
}

// The first round asks for the last one's output, and the second for the next tile's input.
Rows CompiledRound::wanted_after(const Tile& tile, size_t sketch, int64_t start) const {
  const FusedSlicesProblem& problem = tiling_.problem;
  const std::vector<int>& last_outputs = kernel_.rounds.back().outputs;
  if (sketch != 0 || problem.length > kLongestPrefetched ||
      problem.lead >= std::ssize(kernel_.inputs))
    return {};
  if (index_ == 0 && kernel_.rounds.size() > 1 && !last_outputs.empty()) {
    const View output = tile.operand(std::ssize(kernel_.inputs) + last_outputs[0]);
    return rows_of(tile, output, kernel_.outputs[last_outputs[0]].type, start);
  }
  if (index_ != 1 || tile.is_last()) return {};
  View next = tile.operand(problem.lead);
  next.origin += tile.slabs() * next.strides[1];
  return rows_of(tile, next, kernel_.inputs[problem.lead].type, start);
}

RowBox CompiledRound::box_of(const Tile& tile, size_t sketch, int64_t start,
                             int64_t positions) const {
  RowBox box;
  box.rows = tile.slabs();
  box.count = positions;
  box.wanted_later = wanted_after(tile, sketch, start);
  Rows* next = box.leaves;
  for (const fuse::NodeId id : sketches_[sketch].leaves) {
    const fuse::Node& node = kernel_.nodes[id];
    if (!node.varies) {
      *next++ = {tile.slice_values(id).data, kernel_.is_uniform[id] ? 0 : width_of(node.type)};
    } else if (node.op == fuse::Op::Input) {
      *next++ = rows_of(tile, tile.operand(node.payload), node.stored, start);
    } else {
      *next++ = rows_of(tile, tile.dense(tile.kept(id), 0), node.type, start);
    }
  }
  return box;
}

bool CompiledRound::run(const Tile& tile, int64_t start, int64_t positions) const {
  const size_t outputs = round_.outputs.size();
  for (size_t i = outputs; i < stores_.size(); ++i) {
    const fuse::NodeId id = round_.kept[i - outputs];
    stores_[i](box_of(tile, i, start, positions),
               rows_of(tile, tile.dense(tile.kept(id), 0), kernel_.nodes[id].type, start), false);
  }
  for (size_t i = 0; i < folds_.size(); ++i) {
    if (!folds_[i](box_of(tile, stores_.size() + i, start, positions), start / kLeafLength,
                   tile.states(i)))
      return false;
  }
  for (size_t i = 0; i < outputs; ++i) {
    const int output = round_.outputs[i];
    const View target = tile.operand(std::ssize(kernel_.inputs) + output);
    stores_[i](box_of(tile, i, start, positions),
               rows_of(tile, target, kernel_.outputs[output].type, start),
               kernel_.output_accumulates[output] && tile.step() > 0);
  }
  return true;
}

}  // namespace thops::cpu::THOPS_ISA
