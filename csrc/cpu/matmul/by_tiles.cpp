// A thread packs a leaf of its block's rows and columns. A panel of the rows then stays in L1,
// while those of the columns come from L2, and a tile of the result is summed in registers.
#include "core/base/float_types.h"
#include "cpu/matmul/blocks.h"
#include "cpu/matmul/lines.h"
#include "cpu/matmul/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A tile takes three quarters of the registers, which leaves enough for its factors.
constexpr int kTileRows = kVectorRegisters / 4;
constexpr int kTileVectors = 3;
template <class Value>
constexpr int kTileColumns = kTileVectors* kLanes<Value>;
template <class Value>
constexpr int kRowPanel = greater(kTileRows, kLanes<Value>);

// The packed columns of a block fill under half of L2, on processors with such vectors.
constexpr int kMostPanels = 8;
constexpr int64_t kMostRows = 512;

template <class Value, int Vectors>
[[gnu::noinline]] void multiply_tile(const Value* left, const Value* right, int length,
                                     Vector<Value>* target) {
  Vector<Value> sums[kTileRows * Vectors] = {};
#pragma GCC unroll 2
  for (int k = 0; k < length; ++k, left += kRowPanel<Value>, right += kTileColumns<Value>) {
    Vector<Value> columns[Vectors];
    unroll<Vectors>([&](auto j) THOPS_INLINE_LAMBDA {
      columns[j] = load(right + j * kLanes<Value>);
      if (j * kVectorBytes % kCacheLineBytes == 0)
        __builtin_prefetch(address_past(right, j * kVectorBytes + 1024));
    });
    unroll<kTileRows>([&](auto i) THOPS_INLINE_LAMBDA {
      const Vector<Value> factor = broadcast(left[i]);
      unroll<Vectors>([&](auto j) THOPS_INLINE_LAMBDA {
        sums[i * Vectors + j] = fused_multiply_add(factor, columns[j], sums[i * Vectors + j]);
      });
    });
  }
  unroll<kTileRows * Vectors>([&](auto i) THOPS_INLINE_LAMBDA { target[i] = sums[i]; });
}

template <class Value>
void multiply_panels(Stretch<Value>& stretch, const Value* left, const Value* right) {
  constexpr decltype(&multiply_tile<Value, 1>) kKernels[] = {
      multiply_tile<Value, 1>, multiply_tile<Value, 2>, multiply_tile<Value, kTileVectors>};
  for (int64_t row = 0; row < stretch.rows; row += kTileRows) {
    const int64_t in_panel = row % kRowPanel<Value>;
    const Value* rows = left + (row - in_panel) * kProductLeaf + in_panel;
    for (int64_t column = 0; column < stretch.columns; column += kTileColumns<Value>) {
      const auto vectors = static_cast<int>(
          lesser<int64_t>(kTileVectors, ceil_div(stretch.columns - column, kLanes<Value>)));
      Vector<Value> sums[kTileRows * kTileVectors];
      kKernels[vectors - 1](rows, right + column * kProductLeaf, stretch.length, sums);
      stretch.deliver(sums, row, column, kTileRows, vectors);
    }
  }
}

// Blocks of equal size. Smaller ones pack more often, but can keep more threads busy.
template <class Value>
BlockShape choose_blocks(const MatmulProblem& problem) {
  constexpr int64_t kSmallestSplitSide = 96;
  const int64_t rows = problem.left.lines;
  const int64_t columns = problem.right.lines;
  const int64_t threads = available_threads();
  int64_t down = ceil_div(rows, kMostRows);
  int64_t across = ceil_div(columns, kMostPanels * kTileColumns<Value>);
  while (true) {
    const BlockShape shape{round_up(ceil_div(rows, down), kRowPanel<Value>),
                           round_up(ceil_div(columns, across), kTileColumns<Value>)};
    const int64_t blocks =
        problem.matrices() * ceil_div(rows, shape.rows) * ceil_div(columns, shape.columns);
    if (8 * round_up(blocks, threads) <= 9 * blocks ||
        greater(shape.rows, shape.columns) <= kSmallestSplitSide)
      return {shape.rows, shape.columns, 1, (shape.rows + shape.columns) * kProductLeaf};
    ++(shape.rows > shape.columns ? down : across);
  }
}

}  // namespace

void multiply_by_tiles(const MatmulProblem& problem) {
  with_float_types(problem.dtype, [&]<class Element, class Value>(Element, Value) {
    const BlockShape shape = choose_blocks<Value>(problem);
    Stretch<Value>::for_each(problem, shape, [&](Stretch<Value>& stretch) {
      using Source = Lines<Value, Element>;
      Value* left = stretch.scratch;
      Value* right = left + shape.rows * kProductLeaf;
      pack_panels<kRowPanel<Value>>(
          Source::of(problem.left, stretch.matrix, stretch.first_row, stretch.start), stretch.rows,
          stretch.length, left);
      pack_panels<kTileColumns<Value>>(
          Source::of(problem.right, stretch.matrix, stretch.first_column, stretch.start),
          stretch.columns, stretch.length, right);
      multiply_panels(stretch, left, right);
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
