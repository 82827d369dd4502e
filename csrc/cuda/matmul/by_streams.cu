// A few rows times a matrix, which is read once. A warp takes one leaf of 32 columns, with a column
// in each lane, and the warps of a block take neighbouring leaves.
#include "core/base/float_types.h"
#include "cuda/matmul/quad.cuh"
#include "cuda/matmul/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

// A paired word has two half-width floats that follow each other along the inner dim.
template <class Element, class Value, int Rows, bool IsPaired>
struct Stream {
  using Word = std::conditional_t<IsPaired, uint32_t, Element>;
  using Cell = std::conditional_t<IsPaired, Word, Value>;
  static constexpr int kPerWord = IsPaired ? 2 : 1;
  static constexpr int kChunk = kWarpSize * kPerWord;

  // One warp's. The padding spreads the lanes' 16-byte reads over all banks.
  struct alignas(16) Shared {
    Cell columns[kWarpSize][kWarpSize + 16 / sizeof(Cell)];
    Value rows[Rows][kChunk];
  };

  static __device__ Cell cell_of(Word word) { return convert<Cell>(word); }

  static __device__ Value value_at(const Quad<Cell>& cells, int k) {
    if constexpr (!IsPaired) {
      return cells.items[k];
    } else if constexpr (std::is_same_v<Element, BFloat16>) {
      return bits_as<float>(k % 2 == 0 ? cells.items[k / 2] << 16 : cells.items[k / 2] & ~0xffffU);
    } else {
      return to_float(Float16{static_cast<uint16_t>(cells.items[k / 2] >> k % 2 * 16)});
    }
  }
};

struct StreamGrid {
  Divisor row_groups;
  Divisor column_groups;
  Divisor parts;
  ProductSums sums;
};

template <class Element, class Value, int Rows, bool IsPaired>
__global__ __launch_bounds__(kMergedAtOnce* kWarpSize) void multiply_streams(
    const __grid_constant__ MatmulProblem problem, const StreamGrid grid) {
  using S = Stream<Element, Value, Rows, IsPaired>;
  using Word = typename S::Word;
  using Cell = typename S::Cell;
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  const int warps = blockDim.x / kWarpSize;
  auto* all = SharedArena().take<typename S::Shared>(warps);
  auto& own = all[warp];

  uint32_t matrix = blockIdx.x;
  const int64_t first_row = int64_t{grid.row_groups.split(matrix)} * Rows;
  const int64_t first_column = int64_t{grid.column_groups.split(matrix)} * kWarpSize;
  const int64_t part = grid.parts.split(matrix);
  const int64_t start = (part * warps + warp) * kProductLeaf;
  const auto length = static_cast<int>(lesser<int64_t>(kProductLeaf, problem.inner - start));
  const auto rows = static_cast<int>(lesser<int64_t>(Rows, problem.left.lines - first_row));
  const auto columns =
      static_cast<int>(lesser<int64_t>(kWarpSize, problem.right.lines - first_column));

  // The lanes of a load follow memory, and the loads of a chunk go the other way.
  const Factor& right = problem.right;
  const bool is_along_inner = IsPaired || right.runs_along_inner();
  const int64_t load_step = (is_along_inner ? right.line_stride : right.inner_stride) / S::kPerWord;
  const auto* source =
      reinterpret_cast<const Word*>(right.at<Element>(matrix, first_column, start)) +
      lane * (is_along_inner ? right.inner_stride : right.line_stride);
  const Element* left = problem.left.at<Element>(matrix, first_row, start + lane);

  Word words[kWarpSize];
  Element factors[Rows][S::kPerWord];
  const auto load_chunk = [&](int done) {
    const int depth = (length - done) / S::kPerWord;
    const int loads = is_along_inner ? (lane < depth ? columns : 0) : (lane < columns ? depth : 0);
    const Word* next = source;
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i, next += load_step) words[i] = i < loads ? *next : Word{};
    source += kWarpSize * right.inner_stride;
#pragma unroll
    for (int i = 0; i < Rows * S::kPerWord; ++i) {
      const int row = i / S::kPerWord;
      const int k = done + i % S::kPerWord * kWarpSize;
      factors[row][i % S::kPerWord] =
          row < rows && k + lane < length
              ? left[row * problem.left.line_stride + k * problem.left.inner_stride]
              : Element{};
    }
  };

  Value sums[Rows] = {};
  if (length > 0) load_chunk(0);
#pragma unroll 1
  for (int done = 0; done < length; done += S::kChunk) {
    if (is_along_inner) {
#pragma unroll
      for (int i = 0; i < kWarpSize; ++i) own.columns[i][lane] = S::cell_of(words[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kWarpSize; i += 4) {
        quad_at(&own.columns[lane][i]) = {S::cell_of(words[i]), S::cell_of(words[i + 1]),
                                          S::cell_of(words[i + 2]), S::cell_of(words[i + 3])};
      }
    }
#pragma unroll
    for (int i = 0; i < Rows * S::kPerWord; ++i) {
      own.rows[i / S::kPerWord][i % S::kPerWord * kWarpSize + lane] =
          convert<Value>(factors[i / S::kPerWord][i % S::kPerWord]);
    }
    __syncwarp();
    if (done + S::kChunk < length) load_chunk(done + S::kChunk);
#pragma unroll 2
    for (int word = 0; word < kWarpSize; word += 4) {
      if (word % 8 == 0 && done + word * S::kPerWord >= length) break;
      const Quad<Cell> cells = quad_at(&own.columns[lane][word]);
#pragma unroll
      for (int k = 0; k < 4 * S::kPerWord; k += 4) {
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
          const Quad<Value> factor = quad_at(&own.rows[row][word * S::kPerWord + k]);
#pragma unroll
          for (int i = 0; i < 4; ++i)
            sums[row] = fma(factor.items[i], S::value_at(cells, k + i), sums[row]);
        }
      }
    }
    __syncwarp();
  }

#pragma unroll
  for (int row = 0; row < Rows; ++row) own.rows[row][lane] = sums[row];
  __syncthreads();
  if (lane >= columns) return;
  for (int row = warp; row < rows; row += warps) {
    grid.sums.store(problem.index_of(part, matrix, first_row + row, first_column + lane),
                    merge_parts(&all[0].rows[row][lane], sizeof(own) / sizeof(Value), warps));
  }
}

template <class Element, class Value, int Rows, bool IsPaired>
void launch_streams(Context& context, const MatmulProblem& problem) {
  constexpr int64_t kSharedBytes = sizeof(typename Stream<Element, Value, Rows, IsPaired>::Shared);
  const int64_t row_groups = ceil_div(problem.left.lines, Rows);
  const int64_t column_groups = ceil_div(problem.right.lines, kWarpSize);
  const int64_t groups = problem.matrices() * row_groups * column_groups;
  // A block with all the leaves saves the launch that merges, unless half the device would be idle.
  // Otherwise small blocks share the work more evenly.
  constexpr int64_t kFewWarps = 4;
  int64_t warps = kMergedAtOnce;
  if (problem.leaves() > warps || 2 * groups < context.device.multiprocessors)
    warps = std::clamp(ceil_pow2(ceil_div(problem.leaves(), kMergedAtOnce)), kFewWarps, warps);
  while (warps * kSharedBytes > dynamic_shared_limit(context)) warps /= 2;
  warps = lesser(warps, problem.leaves());
  const ProductParts parts(context, problem, warps);
  launch(context, multiply_streams<Element, Value, Rows, IsPaired>,
         Grid{groups * parts.count, static_cast<int>(warps) * kWarpSize, warps * kSharedBytes},
         problem,
         StreamGrid{Divisor(row_groups), Divisor(column_groups), Divisor(parts.count), parts.sums});
  parts.merge(context, problem);
}

bool lies_in_pairs(const Factor& factor, int64_t inner) {
  int64_t counts = inner | factor.line_stride;
  factor.batch.for_each_dim([&](int64_t, int64_t stride, int64_t) { counts |= stride; });
  return factor.inner_stride == 1 && counts % 2 == 0 &&
         reinterpret_cast<uintptr_t>(factor.data) % 4 == 0;
}

template <class Element, class Value, int Rows>
void stream_rows(Context& context, const MatmulProblem& problem) {
  if constexpr (kIsHalfWidthFloat<Element>) {
    if (lies_in_pairs(problem.right, problem.inner))
      return launch_streams<Element, Value, Rows, true>(context, problem);
  }
  launch_streams<Element, Value, Rows, false>(context, problem);
}

}  // namespace

void multiply_by_streams(Context& context, const MatmulProblem& problem) {
  with_float_types(problem.dtype, [&](auto element, auto value) {
    using Element = decltype(element);
    using Value = decltype(value);
    if (problem.left.lines <= 2) return stream_rows<Element, Value, 2>(context, problem);
    if (problem.left.lines <= 4) return stream_rows<Element, Value, 4>(context, problem);
    stream_rows<Element, Value, kMostStreamedRows>(context, problem);
  });
}

}  // namespace thops::cuda
