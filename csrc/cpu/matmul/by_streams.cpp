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

// Copies a leaf of each row into the scratch, followed by zeros up to a whole number of steps.
template <class Value, class Element>
void copy_rows(const Factor& left, const Stretch<Value>& stretch) {
  const auto rows =
      Lines<Value, Element>::of(left, stretch.matrix, stretch.first_row, stretch.start);
  const int64_t padded = round_up(stretch.length, greater(kLanes<Value>, kRowsReadTogether));
  for (int64_t row = 0; row < stretch.rows; ++row) {
    const Lines<Value, Element> positions{rows.from(row, 0).first, rows.inner_stride, 0};
    for (int64_t k = 0; k < padded; k += kLanes<Value>) {
      store(stretch.scratch + row * kProductLeaf + k,
            k < stretch.length ? positions.from(k, 0).across(0, stretch.length - k)
                               : Vector<Value>{});
    }
  }
}

// For a vector's worth of columns that run along the inner dim, as in a linear layer's weight.
template <int Rows, class Value, class Element>
void stream_along_columns(const Factor& right, Stretch<Value>& stretch) {
  constexpr int kWidth = kLanes<Value>;
  const auto columns =
      Lines<Value, Element>::of(right, stretch.matrix, stretch.first_column, stretch.start);
  const Value* factors[Rows];
  for (int row = 0; row < Rows; ++row)
    factors[row] = stretch.scratch + lesser<int64_t>(row, stretch.rows - 1) * kProductLeaf;
  Vector<Value> sums[Rows] = {};
  for (int k = 0; k < stretch.length; k += kWidth) {
    Vector<Value> positions[kWidth];
    columns.square(k, stretch.length, stretch.columns, positions);
    unroll<kWidth>([&](auto i) THOPS_INLINE_LAMBDA {
      unroll<Rows>([&](auto row) THOPS_INLINE_LAMBDA {
        sums[row] = fused_multiply_add(positions[i], broadcast(factors[row][k + i]), sums[row]);
      });
    });
  }
  Vector<Value> finished[Rows];
  unroll<Rows>([&](auto row) THOPS_INLINE_LAMBDA { finished[row] = sums[row]; });
  stretch.deliver(finished, 0, 0, static_cast<int>(stretch.rows), 1);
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
  for (int k = 0; k < length; k += kRowsReadTogether) {
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const auto some = columns.from(vector * kWidth, k);
      Vector<Value> positions[kRowsReadTogether];
      unroll<kRowsReadTogether>([&](auto i) THOPS_INLINE_LAMBDA {
        prefetch(some.first, (kRowsReadTogether + i) * some.inner_stride * sizeof(Element));
        positions[i] = k + i < length ? some.across(i, width - vector * kWidth) : Vector<Value>{};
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
  stretch.deliver(sums, 0, 0, static_cast<int>(rows), static_cast<int>(vectors));
}

}  // namespace

void multiply_by_streams(const MatmulProblem& problem) {
  with_float_types(problem.dtype, [&]<class Element, class Value>(Element, Value) {
    const int64_t rows = lesser<int64_t>(problem.left.lines, kMostStreamedRows);
    BlockShape shape{rows, kLanes<Value>, 1, rows * kProductLeaf};
    auto* stream = rows == 1   ? stream_along_columns<1, Value, Element>
                   : rows <= 4 ? stream_along_columns<4, Value, Element>
                               : stream_along_columns<kMostStreamedRows, Value, Element>;
    if (!problem.right.runs_along_inner()) {
      const int64_t strips = ceil_div(rows * problem.right.lines * sizeof(Value), kStripBytes);
      shape.columns = round_up(ceil_div(problem.right.lines, strips), kLanes<Value>);
      shape.scratch += rows * shape.columns;
      stream = stream_across_columns<Value, Element>;
    }
    Stretch<Value>::for_each(problem, shape, [&](Stretch<Value>& stretch) {
      copy_rows<Value, Element>(problem.left, stretch);
      stream(problem.right, stretch);
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
