// A thread takes one leaf of one result. That suits dot products, and batches of tiny matrices.
#include "core/base/float_types.h"
#include "cuda/matmul/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;

__device__ int64_t split_off(int64_t& number, int64_t size) {
  const int64_t whole = number;
  number = quotient(whole, size);
  return whole - number * size;
}

template <class Element>
struct alignas(16) Piece {
  static constexpr int kCount = 16 / sizeof(Element);
  Element items[kCount];
};

template <class Element, class Value>
__global__ void multiply_elements(const __grid_constant__ MatmulProblem problem, ProductSums sums) {
  int64_t rest = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t column = split_off(rest, problem.right.lines);
  const int64_t row = split_off(rest, problem.left.lines);
  const int64_t leaf = split_off(rest, problem.leaves());
  if (rest >= problem.matrices()) return;
  const int64_t start = leaf * kProductLeaf;
  const Element* left = problem.left.at<Element>(rest, row, start);
  const Element* right = problem.right.at<Element>(rest, column, start);
  const auto length = static_cast<int>(lesser<int64_t>(kProductLeaf, problem.inner - start));
  Value sum = 0;
  int k = 0;
  // Each lane reads a line of the cache of its own, so a load costs the same whatever its width.
  if (problem.left.inner_stride == 1 && problem.right.inner_stride == 1 &&
      (reinterpret_cast<uintptr_t>(left) | reinterpret_cast<uintptr_t>(right)) % 16 == 0) {
    constexpr int kCount = Piece<Element>::kCount;
#pragma unroll 4
    for (; k + kCount <= length; k += kCount) {
      const auto a = *reinterpret_cast<const Piece<Element>*>(left + k);
      const auto b = *reinterpret_cast<const Piece<Element>*>(right + k);
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        sum = fma(convert<Value>(a.items[i]), convert<Value>(b.items[i]), sum);
    }
  }
#pragma unroll 4
  for (; k < length; ++k) {
    sum = fma(convert<Value>(left[k * problem.left.inner_stride]),
              convert<Value>(right[k * problem.right.inner_stride]), sum);
  }
  sums.store(problem.index_of(leaf, rest, row, column), sum);
}

}  // namespace

void multiply_by_elements(Context& context, const MatmulProblem& problem) {
  const ProductParts parts(context, problem, 1);
  with_float_types(problem.dtype, [&](auto element, auto value) {
    launch(context, multiply_elements<decltype(element), decltype(value)>,
           Grid{ceil_div(parts.count * problem.results(), kThreads), kThreads}, problem,
           parts.sums);
  });
  parts.merge(context, problem);
}

}  // namespace thops::cuda
