#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/base/float_formats.h"
#include "core/base/unroll.h"
#include "core/strides/index_map.h"

// The order of a matrix product's additions. The inner dim is cut into leaves, each of which is one
// chain of fused multiply-adds from zero. The leaves are added as a binary tree of neighbours, so
// any aligned run of 2^n of them is a part that a block or a thread can take by itself.
namespace thops {

inline constexpr int kProductLeaf = 256;
inline constexpr int kMaxProductBatchDims = 6;

// A line is a row of the left matrix, or a column of the right one. Strides count elements.
struct Factor {
  const void* data;
  int64_t lines;
  int64_t line_stride;
  int64_t inner_stride;
  int64_t result_stride;  // between the results of neighbouring lines
  IndexMap<kMaxProductBatchDims> batch;

  template <class Element>
  THOPS_INLINE const Element* at(int64_t matrix, int64_t line, int64_t inner) const {
    return static_cast<const Element*>(data) + batch.locate(matrix).input + line * line_stride +
           inner * inner_stride;
  }

  THOPS_INLINE bool runs_along_inner() const { return lines == 1 || inner_stride < line_stride; }
};

// Where sums go: the result, or an array like it for each part of the inner dim.
struct ProductSums {
  void* data;
  DType dtype;

  // Adding zero makes every zero positive. So the zeros that pad the inner dim change no bit.
  template <class Value>
  THOPS_INLINE void store(int64_t index, Value sum) const {
    sum += Value{0};
    if (dtype == DType::Float16) {
      static_cast<Float16*>(data)[index] = convert<Float16>(sum);
    } else if (dtype == DType::BFloat16) {
      static_cast<BFloat16*>(data)[index] = convert<BFloat16>(sum);
    } else {
      static_cast<Value*>(data)[index] = sum;
    }
  }
};

// No size is 0. If one factor has only a few lines, it is the left one.
struct MatmulProblem {
  DType dtype;
  Factor left;
  Factor right;
  int64_t inner;
  void* result;

  THOPS_INLINE int64_t matrices() const { return left.batch.count(); }
  THOPS_INLINE int64_t leaves() const { return ceil_div(inner, kProductLeaf); }
  THOPS_INLINE int64_t results() const { return matrices() * left.lines * right.lines; }

  THOPS_INLINE int64_t index_of(int64_t part, int64_t matrix, int64_t row, int64_t column) const {
    return (part * matrices() + matrix) * left.lines * right.lines + row * left.result_stride +
           column * right.result_stride;
  }

  DType sum_dtype() const { return dtype == DType::Float64 ? dtype : DType::Float32; }
};

// The tree is built in one pass, with a stack of the subtrees that still lack a neighbour. A new
// leaf's sum is added to the entries from `top` - 1 down to `bottom`, and then takes their place.
struct TreeStep {
  int bottom = 0;
  int top = 0;

  THOPS_INLINE TreeStep(int64_t leaf, bool is_last) {
    for (int64_t bits = leaf; bits != 0; bits &= bits - 1) ++top;
    if (is_last) return;
    bottom = top;
    for (int64_t bits = leaf; (bits & 1) != 0; bits >>= 1) --bottom;
  }
};

inline constexpr int kMergedAtOnce = 16;

// Up to kMergedAtOnce subtrees of one size, as their tree.
template <class Value>
THOPS_INLINE Value merge_parts(const Value* first, int64_t stride, int64_t count) {
  Value sums[kMergedAtOnce];
  unroll<kMergedAtOnce>([&](auto i) { sums[i] = i < count ? first[i * stride] : Value{0}; });
  unroll<kMergedAtOnce - 1>([&](auto step) {
    // Each step takes the next two of a queue, and puts their sum at its end.
    sums[step] = sums[2 * step % kMergedAtOnce] + sums[(2 * step + 1) % kMergedAtOnce];
  });
  return sums[kMergedAtOnce - 2];
}

}  // namespace thops
