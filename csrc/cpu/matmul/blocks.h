#pragma once

#include <functional>

#include "core/matmul/problem.h"
#include "cpu/primitives/simd.h"
#include "cpu/runtime/host.h"

// What the strategies share: they compute the leaves of a block of the result, and this builds the
// tree of those, shares the work among threads and stores the sums.
namespace thops::cpu::THOPS_ISA {

struct BlockShape {
  int64_t rows;
  int64_t columns;
  int64_t leaves = 1;   // that a strategy takes at once: a power of two
  int64_t scratch = 0;  // the values that it needs for itself
};

// A stretch of the inner dim, for one block of one matrix.
template <class Value>
class Stretch {
 public:
  int64_t matrix;
  int64_t first_row;
  int64_t first_column;
  int64_t rows;
  int64_t columns;
  int64_t start;
  int length;
  Value* scratch;

  // Hands over the sums of `height` rows from `row` and `column` of the block. Each row has
  // `vectors` of them. All stretches of a block must do so in the same order.
  void deliver(Vector<Value>* sums, int64_t row, int64_t column, int height, int vectors);

  // Calls `multiply` for every stretch of the problem, on several threads.
  static void for_each(const MatmulProblem& problem, BlockShape shape,
                       const std::function<void(Stretch&)>& multiply);

 private:
  void store_row(int64_t row, int64_t column, const Vector<Value>* sums, int vectors) const;

  const MatmulProblem* problem_;
  ProductSums target_;
  int64_t first_index_;
  TreeStep step_{0, true};
  bool is_last_;
  Vector<Value>* stack_;  // at the next sums in its first entry
  int64_t entry_vectors_;
};

}  // namespace thops::cpu::THOPS_ISA
