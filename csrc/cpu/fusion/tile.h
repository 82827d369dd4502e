#pragma once

#include <vector>

#include "core/fusion/stages.h"
#include "cpu/fusion/evaluator.h"

// A program along slices takes them a tile at a time. A tile has some slabs, each a matrix of whole
// slices side by side. Its space is the columns, if vectors run across the slices, then the dims of
// a slice, then the slabs.
namespace thops::cpu::THOPS_ISA {

struct Tiling {
  explicit Tiling(const FusedSlicesProblem& problem);

  int space_rank() const { return problem.slice_rank + (is_across ? 2 : 1); }
  const int64_t* strides_of(int64_t operand) const { return &strides[operand * space_rank()]; }
  // Of a tile, along one of the problem's dims
  int64_t extent(int dim) const {
    return dim == column_dim ? columns : dim == slab_dim ? slabs : 1;
  }

  const FusedSlicesProblem& problem;
  bool is_across;
  int column_dim;  // or -1
  int slab_dim;    // it may be past the last
  int64_t columns = 1;
  int64_t slabs = 1;
  int64_t tiles = 1;
  // A round evaluates a chunk of positions, and then folds it. Several slabs are one chunk.
  int64_t chunk;
  int64_t chunks;
  bool keeps;
  Buffer<int64_t> strides;
};

// Where a tile lies, and what is known of its slices.
class Tile {
 public:
  explicit Tile(const Tiling& tiling);

  // Returns false if the step does not reach the tile.
  bool move_to(int64_t index, int64_t step);

  // Computes the slices' values that wait for that many rounds.
  void advance_to(int stage);
  void write_outputs();

  Space space() const { return {sizes_, static_cast<size_t>(tiling_.space_rank())}; }
  // Whether no tile follows it along the dim of the slabs, in this step.
  bool is_last() const { return is_last_; }
  int64_t step() const { return step_; }
  int64_t columns() const { return slice_space_[0]; }
  int64_t slabs() const { return slice_space_[1]; }

  View operand(int64_t index) const {
    return {tiling_.problem.operands[index].data, tiling_.strides_of(index), origins_[index]};
  }
  View dense(std::byte* data, int64_t origin) const { return {data, dense_strides_, origin}; }
  View slice_values(fuse::NodeId id) const { return {slots_[id].data, slice_strides_}; }
  View positions(std::byte* data, int64_t first) const { return {data, position_strides_, -first}; }
  std::byte* kept(fuse::NodeId id) const { return slots_[id].data; }
  std::byte* states(size_t reduction) const { return states_.data() + reduction * state_bytes_; }

 private:
  void compute(fuse::NodeId id, int groups);
  void take(const fuse::Node& node, std::byte* target) const;
  View by_slice(int64_t operand, int64_t (&strides)[2]) const;

  const Tiling& tiling_;
  const fuse::StagedKernel& kernel_;
  int64_t step_ = 0;
  bool is_last_ = true;
  int64_t sizes_[kMaxSpaceRank];
  int64_t slice_space_[2];
  int64_t dense_strides_[kMaxSpaceRank];
  int64_t slice_strides_[kMaxSpaceRank] = {};
  int64_t position_strides_[kMaxSpaceRank] = {};
  Buffer<int64_t> origins_;
  Buffer<Slot> slots_;  // for each node, and one more for elements in their stored type
  Buffer<std::byte> memory_;
  Buffer<std::byte> states_;
  int64_t state_bytes_;
  // A node that the slices' own values give has its routine, and an input has none.
  struct Task {
    fuse::Schedule::Step step;
    Routine routine;
  };
  std::vector<std::vector<Task>> tasks_by_stage_;
};

}  // namespace thops::cpu::THOPS_ISA
