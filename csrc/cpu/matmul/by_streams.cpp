// A few rows times a matrix, which is read once, in place, and in the order of its memory.
#include "core/base/float_types.h"
#include "cpu/matmul/blocks.h"
#include "cpu/matmul/lines.h"
#include "cpu/matmul/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The sums of a strip of columns stay in L1.
constexpr int64_t kStripBytes = 16 << 10;
constexpr int kRowsReadTogether = 8;
constexpr int64_t kShortColumnBytes = 4096;
constexpr int64_t kLeavesOfABlock = 16;  // for each lane

// Copies a leaf of each row into the scratch, followed by zeros up to a whole number of steps.
template <class Value, class Element>
void copy_rows(const Factor& left, const Stretch<Value>& stretch) {
  const auto rows =
      Lines<Value, Element>::of(left, stretch.matrix, stretch.first_row, stretch.start);
  const int64_t padded = round_up(stretch.length, kRowsReadTogether);
  for (int64_t row = 0; row < stretch.rows; ++row) {
    const Lines<Value, Element> positions{rows.from(row, 0).first, rows.inner_stride, 0};
    for (int64_t k = 0; k < padded; k += kLanes<Value>) {
      store(stretch.scratch + row * kProductLeaf + k,
            k < stretch.length ? positions.from(k, 0).across(0, stretch.length - k)
                               : Vector<Value>{});
    }
  }
}

// For columns that run along the inner dim, as in a linear layer's weight.
template <int Rows, class Value, class Element>
void stream_along_columns(const Factor& right, Stretch<Value>& stretch) {
  constexpr int kWidth = kLanes<Value>;
  const int64_t rows = stretch.rows;
  const int length = stretch.length;
  const int64_t vectors = ceil_div(stretch.columns, kWidth);
  auto* finished = reinterpret_cast<Vector<Value>*>(stretch.scratch + rows * kProductLeaf);
  const Value* factors[Rows];
  for (int row = 0; row < Rows; ++row)
    factors[row] = stretch.scratch + lesser<int64_t>(row, rows - 1) * kProductLeaf;
  // Short columns end before the hardware has noticed them, so the next ones are asked for.
  const int64_t line_bytes = right.line_stride * sizeof(Element);
  const bool prefetches = line_bytes <= kShortColumnBytes;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    const auto columns = Lines<Value, Element>::of(
        right, stretch.matrix, stretch.first_column + vector * kWidth, stretch.start);
    Vector<Value> sums[Rows] = {};
    // The odd positions come first, where a whole square can be read for them.
    for (int k = 0, count = (length - 1) % kWidth + 1; k < length; k += count, count = kWidth) {
      for (int line = kWidth; prefetches && line < 2 * kWidth; ++line)
        prefetch(columns.first + k, line * line_bytes);
      Vector<Value> positions[kWidth];
      columns.square(k, length, stretch.columns - vector * kWidth, positions);
      unroll<kWidth>([&](auto i) THOPS_INLINE_LAMBDA {
        if (i >= count) return;
        unroll<Rows>([&](auto row) THOPS_INLINE_LAMBDA {
          sums[row] = fused_multiply_add(positions[i], broadcast(factors[row][k + i]), sums[row]);
        });
      });
    }
    unroll<Rows>([&](auto row) THOPS_INLINE_LAMBDA {
      if (row < rows) finished[row * vectors + vector] = sums[row];
    });
  }
  stretch.deliver(finished, 0, 0, static_cast<int>(rows), static_cast<int>(vectors));
}

template <class Value, class Element>
void stream_across_columns(const Factor& right, Stretch<Value>& stretch) {
  constexpr int kWidth = kLanes<Value>;
  const auto columns =
      Lines<Value, Element>::of(right, stretch.matrix, stretch.first_column, stretch.start);
  const int64_t rows = stretch.rows;
  const int64_t width = stretch.columns;
  const int length = stretch.length;
  const int64_t vectors = ceil_div(width, kWidth);
  const Value* factors = stretch.scratch;
  auto* sums = reinterpret_cast<Vector<Value>*>(stretch.scratch + rows * kProductLeaf);
  std::fill_n(sums, rows * vectors, Vector<Value>{});
  // The last vector overlaps the one before it, so that it too is read whole.
  const int64_t last_column = greater<int64_t>(width - kWidth, 0);
  for (int k = 0; k < length; k += kRowsReadTogether) {
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const auto some = columns.from(lesser(vector * kWidth, last_column), k);
      Vector<Value> positions[kRowsReadTogether];
      unroll<kRowsReadTogether>([&](auto i) THOPS_INLINE_LAMBDA {
        prefetch(some.first, (kRowsReadTogether + i) * some.inner_stride * sizeof(Element));
        positions[i] = k + i < length ? some.across(i, width) : Vector<Value>{};
      });
      for (int64_t row = 0; row < rows; ++row) {
        Vector<Value> sum = sums[row * vectors + vector];
        unroll<kRowsReadTogether>([&](auto i) THOPS_INLINE_LAMBDA {
          sum =
              fused_multiply_add(positions[i], broadcast(factors[row * kProductLeaf + k + i]), sum);
        });
        sums[row * vectors + vector] = sum;
      }
    }
  }
  for (Vector<Value>* row = sums; row < sums + rows * vectors; row += vectors)
    store(reinterpret_cast<Value*>(row) + last_column, Vector<Value>{row[vectors - 1]});
  stretch.deliver(sums, 0, 0, static_cast<int>(rows), static_cast<int>(vectors));
}

// Wide strips are read faster, but each thread needs several for the work to come out even.
template <class Value>
int64_t widest_strip(const MatmulProblem& problem, int64_t rows) {
  constexpr int64_t kTasksPerThread = 4;
  constexpr int64_t kNarrowestStripBytes = 2048;
  const int64_t even = problem.matrices() * problem.leaves() * problem.right.lines /
                       (kTasksPerThread * available_threads());
  return lesser<int64_t>(greater<int64_t>(even, kNarrowestStripBytes / sizeof(Value)),
                         kStripBytes / sizeof(Value) / rows);
}

}  // namespace

void multiply_by_streams(const MatmulProblem& problem) {
  with_float_types(problem.dtype, [&]<class Element, class Value>(Element, Value) {
    const int64_t rows = lesser<int64_t>(problem.left.lines, kMostStreamedRows);
    const bool is_along = problem.right.runs_along_inner();
    // A block is read a leaf at a time, so long columns go in narrow blocks to stay in order.
    const int64_t widest =
        is_along ? ceil_div(kLeavesOfABlock, greater<int64_t>(problem.leaves(), 1)) * kLanes<Value>
                 : widest_strip<Value>(problem, rows);
    const int64_t columns = round_up(even_part(problem.right.lines, widest), kLanes<Value>);
    const BlockShape shape{rows, columns, 1, rows * (kProductLeaf + columns)};
    auto* stream = !is_along   ? stream_across_columns<Value, Element>
                   : rows == 1 ? stream_along_columns<1, Value, Element>
                   : rows <= 4 ? stream_along_columns<4, Value, Element>
                               : stream_along_columns<kMostStreamedRows, Value, Element>;
    Stretch<Value>::for_each(problem, shape, [&](Stretch<Value>& stretch) {
      copy_rows<Value, Element>(problem.left, stretch);
      stream(problem.right, stretch);
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
