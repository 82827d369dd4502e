#pragma once

#include <vector>

#include "cpu/fusion/formulas.h"
#include "cpu/fusion/tile.h"

namespace thops::cpu::THOPS_ISA {

// A round for which formulas.h has a loop for every value, on operands whose rows are contiguous.
class CompiledRound {
 public:
  CompiledRound(const Tiling& tiling, size_t index);

  bool is_complete() const { return is_complete_; }

  // Returns false if the evaluator must fold the chunk again. It has then added to no output.
  bool run(const Tile& tile, int64_t start, int64_t positions) const;

 private:
  bool is_contiguous(int64_t operand) const { return tiling_.strides_of(operand)[0] == 1; }
  Rows rows_of(const Tile& tile, const View& view, DType type, int64_t start) const;
  Rows wanted_after(const Tile& tile, size_t sketch, int64_t start) const;
  RowBox box_of(const Tile& tile, size_t sketch, int64_t start, int64_t positions) const;

  const Tiling& tiling_;
  const fuse::StagedKernel& kernel_;
  const fuse::Round& round_;
  const std::vector<fuse::Sketch>& sketches_;
  std::vector<StoreRows> stores_;  // for the outputs, and then the kept values
  std::vector<FoldRows> folds_;
  size_t index_;
  bool is_complete_ = false;
};

}  // namespace thops::cpu::THOPS_ISA
