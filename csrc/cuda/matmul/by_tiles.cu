// A block takes a tile of the result, and a thread a patch of that in its registers. Both factors
// pass through shared memory, an element at a time, so that all strides take the same path.
//
// The registers hold only the current leaf. The tree's stack lies in scratch memory, where it costs
// a store and a load from L2 for each 256 multiply-adds. So that this stays small, the grid has
// only as many blocks as can run at once.
#include <limits>

#include "cuda/matmul/quad.cuh"
#include "cuda/matmul/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kDepth = 16;  // of the slab of the inner dim that shared memory holds

template <int Rows, int Columns, int PatchRows, int PatchColumns, int Resident>
struct TileShape {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kPatchRows = PatchRows;
  static constexpr int kPatchColumns = PatchColumns;
  static constexpr int kResident = Resident;  // blocks on a multiprocessor
  static constexpr int kDown = Rows / PatchRows;
  static constexpr int kAcross = Columns / PatchColumns;
  static constexpr int kThreads = kDown * kAcross;
};

// Float16 or BFloat16. Choosing between them costs little beside the multiplications.
struct AnyHalf {
  uint16_t bits;
};

// Brings slabs of a factor's lines into shared memory, where the lines are the last dim. A thread
// copies the same pattern of elements in any layout. Only where it starts depends on that.
template <class Element, class Value, int Lines, int Threads>
class SlabLoader {
 public:
  // The padding keeps eight positions of four lines in different banks.
  using Slab = Value[kDepth][Lines + 4];

  __device__ SlabLoader(const Factor& factor, int64_t matrix, int64_t first_line, int64_t start)
      : factor_(factor) {
    const int thread = threadIdx.x;
    const int group = thread / kLineStep;
    const bool is_along_inner = factor.runs_along_inner();
    k_ = is_along_inner ? thread % 8 : group % 2 * 4 + group / 2;
    line_ = is_along_inner ? thread / 8 : thread % kLineStep;
    lines_left_ = static_cast<int>(lesser<int64_t>(Lines, factor.lines - first_line)) - line_;
    source_ = factor.at<Element>(matrix, first_line + line_, start + k_);
  }

  // What lies past `depth` becomes zeros.
  template <bool IsWhole>
  __device__ void request(Slab& slab, int depth) {
#pragma unroll
    for (int k = 0; k < kDepth; k += 8) {
      const Element* source = source_;
#pragma unroll
      for (int line = 0; line < Lines; line += kLineStep) {
        const bool is_inside = IsWhole || (line < lines_left_ && k_ + k < depth);
        if constexpr (kCopiesDirectly) {
          asm volatile(
              "cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(
                  static_cast<uint32_t>(__cvta_generic_to_shared(&slab[k_ + k][line_ + line]))),
              "l"(source), "n"(sizeof(Value)), "r"(is_inside ? static_cast<int>(sizeof(Value)) : 0)
              : "memory");
        } else {
          held_[k / 8][line / kLineStep] = is_inside ? *source : Element{};
        }
        source += kLineStep * factor_.line_stride;
      }
      source_ += 8 * factor_.inner_stride;
    }
  }

  __device__ void complete(Slab& slab, DType dtype) {
    if constexpr (kCopiesDirectly) {
      asm volatile("cp.async.wait_all;" ::: "memory");
    } else {
#pragma unroll
      for (int k = 0; k < kDepth; k += 8) {
#pragma unroll
        for (int line = 0; line < Lines; line += kLineStep)
          slab[k_ + k][line_ + line] = widened(held_[k / 8][line / kLineStep], dtype);
      }
    }
  }

 private:
  static constexpr int kLineStep = Threads / 8;
#if __CUDA_ARCH__ >= 800
  static constexpr bool kCopiesDirectly = std::is_same_v<Element, Value>;
#else
  static constexpr bool kCopiesDirectly = false;
#endif

  static __device__ Value widened(Element element, DType dtype) {
    if constexpr (std::is_same_v<Element, AnyHalf>) {
      return dtype == DType::Float16 ? to_float(Float16{element.bits})
                                     : to_float(BFloat16{element.bits});
    } else {
      return element;
    }
  }

  const Factor& factor_;
  const Element* source_;
  int k_;
  int line_;
  int lines_left_;
  Element held_[kDepth / 8][Lines / kLineStep];
};

// A thread's results. They lie in squares of four, so that a warp reads neighbouring quads.
template <class Value, class Shape>
class Patch {
 public:
  static constexpr int kQuads = Shape::kPatchRows * Shape::kPatchColumns / 4;

  // A warp has 4 by 8 patches, which share the most of what they read.
  __device__ Patch() {
    const int lane = threadIdx.x % kWarpSize;
    const int warp = threadIdx.x / kWarpSize;
    row_ = 4 * (warp / (Shape::kAcross / 8) * 4 + lane / 16 * 2 + lane % 2);
    column_ = 4 * (warp % (Shape::kAcross / 8) * 8 + lane / 2 % 8);
    clear();
  }

  template <class LeftSlab, class RightSlab>
  __device__ void add_products(LeftSlab& left, RightSlab& right) {
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      Quad<Value> a[Shape::kPatchRows / 4];
      Quad<Value> b[kQuadsAcross];
#pragma unroll
      for (int i = 0; i < Shape::kPatchRows / 4; ++i) a[i] = quad_at(&left[k][row_of(4 * i)]);
#pragma unroll
      for (int j = 0; j < kQuadsAcross; ++j) b[j] = quad_at(&right[k][column_of(j)]);
#pragma unroll
      for (int i = 0; i < Shape::kPatchRows; ++i) {
#pragma unroll
        for (int step = 0; step < Shape::kPatchColumns; ++step) {
          // Going back and forth lets each instruction reuse an operand of the one before.
          const int j = i % 2 == 0 ? step : Shape::kPatchColumns - 1 - step;
          Value& sum = sums_[i * kQuadsAcross + j / 4].items[j % 4];
          sum = fma(a[i / 4].items[i % 4], b[j / 4].items[j % 4], sum);
        }
      }
    }
  }

  // `entry` is this thread's first quad in one entry of the stack.
  __device__ void add(const Quad<Value>* entry) {
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      const Quad<Value> earlier = entry[quad * Shape::kThreads];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums_[quad].items[j] += earlier.items[j];
    }
  }

  __device__ void move_to(Quad<Value>* entry) {
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) entry[quad * Shape::kThreads] = sums_[quad];
    clear();
  }

  // `first` is the index of the tile's first result. It has `rows` by `columns` of them.
  __device__ void store(const MatmulProblem& problem, ProductSums target, int64_t first, int rows,
                        int columns) const {
    const int64_t row_stride = problem.left.result_stride;
    const int64_t column_stride = problem.right.result_stride;
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      const int row = row_of(quad / kQuadsAcross);
      const int column = column_of(quad % kQuadsAcross);
      if (row >= rows || column >= columns) continue;
      store_quad(target, first + row * row_stride + column * column_stride, column_stride,
                 columns - column, sums_[quad]);
    }
  }

 private:
  static constexpr int kQuadsAcross = Shape::kPatchColumns / 4;

  // It adds zero, as ProductSums::store does. `count` may reach past the quad.
  template <class Element>
  static __device__ void store_quad_as(void* data, int64_t index, int64_t stride, int count,
                                       Quad<Value> sums) {
    struct alignas(lesser<size_t>(4 * sizeof(Element), 16)) Results {
      Element items[4];
    } results;
#pragma unroll
    for (int j = 0; j < 4; ++j) results.items[j] = convert<Element>(sums.items[j] + Value{0});
    Element* first = static_cast<Element*>(data) + index;
    if (stride == 1 && count >= 4 && index % 4 == 0) {
      *reinterpret_cast<Results*>(first) = results;
      return;
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j < count) first[j * stride] = results.items[j];
    }
  }

  // Inlining this would double the kernel's size.
  static __device__ __noinline__ void store_quad(ProductSums target, int64_t index, int64_t stride,
                                                 int count, Quad<Value> sums) {
    if constexpr (std::is_same_v<Value, float>) {
      if (target.dtype == DType::Float16)
        return store_quad_as<Float16>(target.data, index, stride, count, sums);
      if (target.dtype == DType::BFloat16)
        return store_quad_as<BFloat16>(target.data, index, stride, count, sums);
    }
    store_quad_as<Value>(target.data, index, stride, count, sums);
  }

  __device__ int row_of(int i) const {
    return row_ + i / 4 * 4 * Shape::kDown + i % 4;
  }
  __device__ int column_of(int quad) const {
    return column_ + quad * 4 * Shape::kAcross;
  }

  __device__ void clear() {
#pragma unroll
    for (auto& quad : sums_) quad = {};
  }

  int row_;
  int column_;
  Quad<Value> sums_[kQuads];
};

// Tiles that run together form a band of this many rows of them, and share their factors in L2.
constexpr int kBandRows = 8;

struct TileGrid {
  int64_t items;  // tiles times parts
  uint32_t tiles_down;
  uint32_t tiles_across;
  Divisor tiles;
  Divisor parts;
  int64_t part_length;
  ProductSums sums;
  void* stacks;
};

template <class Element, class Value, class Shape>
__global__ __launch_bounds__(Shape::kThreads, Shape::kResident) void multiply_tiles(
    const __grid_constant__ MatmulProblem problem, const __grid_constant__ TileGrid grid) {
  using LeftLoader = SlabLoader<Element, Value, Shape::kRows, Shape::kThreads>;
  using RightLoader = SlabLoader<Element, Value, Shape::kColumns, Shape::kThreads>;
  __shared__ __align__(16) typename LeftLoader::Slab left_slabs[2];
  __shared__ __align__(16) typename RightLoader::Slab right_slabs[2];
  constexpr int kEntryQuads = Patch<Value, Shape>::kQuads * Shape::kThreads;
  constexpr int kSlabsInLeaf = kProductLeaf / kDepth;
  const auto stack_entry = [&](int level) {
    return static_cast<Quad<Value>*>(grid.stacks) +
           (int64_t{level} * gridDim.x + blockIdx.x) * kEntryQuads + threadIdx.x;
  };

  for (uint32_t item = blockIdx.x; item < grid.items; item += gridDim.x) {
    uint32_t matrix = item;
    const uint32_t tile = grid.tiles.split(matrix);
    const int64_t part = grid.parts.split(matrix);
    const uint32_t band = tile / grid.tiles_across / kBandRows * kBandRows;
    const uint32_t in_band = tile - band * grid.tiles_across;
    const uint32_t band_rows = lesser<uint32_t>(kBandRows, grid.tiles_down - band);
    const int64_t first_row = int64_t{band + in_band % band_rows} * Shape::kRows;
    const int64_t first_column = int64_t{in_band / band_rows} * Shape::kColumns;
    const auto rows =
        static_cast<int>(lesser<int64_t>(Shape::kRows, problem.left.lines - first_row));
    const auto columns =
        static_cast<int>(lesser<int64_t>(Shape::kColumns, problem.right.lines - first_column));
    const int64_t start = part * grid.part_length;
    const auto length = static_cast<int>(lesser(grid.part_length, problem.inner - start));
    const int slabs = (length + kDepth - 1) / kDepth;
    const int whole_slabs =
        rows == Shape::kRows && columns == Shape::kColumns ? length / kDepth : 0;

    LeftLoader left(problem.left, matrix, first_row, start);
    RightLoader right(problem.right, matrix, first_column, start);
    const auto request = [&](int slab) {
      if (slab < whole_slabs) {
        left.template request<true>(left_slabs[slab % 2], kDepth);
        right.template request<true>(right_slabs[slab % 2], kDepth);
      } else if (slab < slabs) {
        left.template request<false>(left_slabs[slab % 2], length - slab * kDepth);
        right.template request<false>(right_slabs[slab % 2], length - slab * kDepth);
      }
    };

    Patch<Value, Shape> patch;
    request(0);
    for (int slab = 0; slab < slabs;) {
      const int leaf = slab / kSlabsInLeaf;
      const int end = lesser(slab + kSlabsInLeaf, slabs);
#pragma unroll 1
      for (; slab < end; ++slab) {
        left.complete(left_slabs[slab % 2], problem.dtype);
        right.complete(right_slabs[slab % 2], problem.dtype);
        __syncthreads();
        request(slab + 1);
        patch.add_products(left_slabs[slab % 2], right_slabs[slab % 2]);
      }
      const TreeStep step(leaf, slab == slabs);
#pragma unroll 1
      for (int level = step.top - 1; level >= step.bottom; --level) patch.add(stack_entry(level));
      if (slab < slabs) patch.move_to(stack_entry(step.bottom));
    }
    patch.store(problem, grid.sums, problem.index_of(part, matrix, first_row, first_column), rows,
                columns);
    __syncthreads();
  }
}

struct TileKernel {
  void (*function)(MatmulProblem, TileGrid);
  int rows;
  int columns;
  int threads;
  int resident;
  double efficiency;  // the share of the peak that it reaches on large products
};

template <class Element, class Value, class Shape>
TileKernel tile_kernel(double efficiency) {
  return {multiply_tiles<Element, Value, Shape>,
          Shape::kRows,
          Shape::kColumns,
          Shape::kThreads,
          Shape::kResident,
          efficiency};
}

int64_t tiles_of(const MatmulProblem& problem, const TileKernel& kernel) {
  return ceil_div(problem.left.lines, kernel.rows) * ceil_div(problem.right.lines, kernel.columns);
}

// The cycles of the busiest multiprocessor, going by an H100.
double cycles_for(const Context& context, const MatmulProblem& problem, const TileKernel& kernel,
                  int64_t leaves_each) {
  constexpr double kMultiplyAddsPerCycle = 128;
  constexpr double kCyclesPerLaunch = 2000;
  constexpr double kSumsPerCycle = 310;  // that the whole device stores and then merges
  constexpr int kDepthOfAStore = 44;
  // Blocks hide each other's waits, so a last wave with empty places runs below the usual speed.
  constexpr double kTurnsOfAnEmptyWave = 1.5;
  constexpr double kTurnsToStart = 0.5;
  const int64_t parts = ceil_div(problem.leaves(), leaves_each);
  const int64_t turns = ceil_div(problem.matrices() * tiles_of(problem, kernel) * parts,
                                 context.device.multiprocessors);
  const double empty_share = 1.0 * (round_up(turns, kernel.resident) - turns) / kernel.resident;
  const double each = 1.0 * kernel.rows * kernel.columns *
                      (lesser(problem.inner, leaves_each * kProductLeaf) + kDepthOfAStore) /
                      (kMultiplyAddsPerCycle * kernel.efficiency);
  const double merging =
      parts == 1 ? 0 : kCyclesPerLaunch + 1.0 * parts * problem.results() / kSumsPerCycle;
  return (kTurnsToStart + turns + empty_share * kTurnsOfAnEmptyWave) * each + merging;
}

void launch_best(Context& context, const MatmulProblem& problem,
                 std::initializer_list<TileKernel> kernels) {
  // A block counts its positions in an int.
  constexpr int64_t kMostLeaves = 1 << 20;
  // Past this, the parts' sums would take more memory than their speed is worth.
  constexpr int64_t kMostSplitSums = 1 << 25;
  const int64_t all_leaves = lesser(ceil_pow2(problem.leaves()), kMostLeaves);
  TileKernel best = *kernels.begin();
  int64_t leaves_each = all_leaves;
  double least = std::numeric_limits<double>::infinity();
  for (const TileKernel& kernel : kernels) {
    for (int64_t leaves = all_leaves; leaves >= 1; leaves /= 2) {
      if (leaves < all_leaves &&
          ceil_div(problem.leaves(), leaves) * problem.results() > kMostSplitSums)
        break;
      const double cycles = cycles_for(context, problem, kernel, leaves);
      if (cycles >= least) continue;
      least = cycles;
      best = kernel;
      leaves_each = leaves;
    }
  }

  const ProductParts parts(context, problem, leaves_each);
  const int64_t items = problem.matrices() * tiles_of(problem, best) * parts.count;
  check_countable(items <= INT32_MAX);
  const int levels = ceil_log2(lesser(leaves_each, problem.leaves()));
  const int64_t blocks =
      levels == 0 ? items : blocks_that_fit(context, best.function, Grid{items, best.threads});
  const int64_t stack_bytes =
      levels * blocks * best.rows * best.columns * width_of(problem.sum_dtype());
  launch(
      context, best.function, Grid{blocks, best.threads}, problem,
      TileGrid{items, static_cast<uint32_t>(ceil_div(problem.left.lines, best.rows)),
               static_cast<uint32_t>(ceil_div(problem.right.lines, best.columns)),
               Divisor(tiles_of(problem, best)), Divisor(parts.count), leaves_each * kProductLeaf,
               parts.sums, levels == 0 ? nullptr : context.scratch<char>(stack_bytes)});
  parts.merge(context, problem);
}

template <class Element>
void multiply_in_float(Context& context, const MatmulProblem& problem) {
  launch_best(context, problem,
              {tile_kernel<Element, float, TileShape<128, 64, 8, 8, 3>>(0.66),
               tile_kernel<Element, float, TileShape<64, 64, 8, 4, 4>>(0.61),
               tile_kernel<Element, float, TileShape<32, 64, 4, 4, 6>>(0.49),
               tile_kernel<Element, float, TileShape<16, 128, 4, 4, 5>>(0.4)});
}

}  // namespace

void multiply_by_tiles(Context& context, const MatmulProblem& problem) {
  if (problem.dtype == DType::Float32) return multiply_in_float<float>(context, problem);
  if (problem.dtype != DType::Float64) return multiply_in_float<AnyHalf>(context, problem);
  launch_best(context, problem,
              {tile_kernel<double, double, TileShape<64, 64, 8, 4, 3>>(0.33),
               tile_kernel<double, double, TileShape<16, 128, 4, 4, 4>>(0.22)});
}

}  // namespace thops::cuda
