// The last dim moves: a block transposes one tile through shared memory, with wide accesses on both
// sides. Elements narrower than a bank are first transposed in registers, 4 x 4 or 2 x 2, so that
// shared memory only ever moves whole words.
#include "cuda/layout/strategies.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kLogMaxSide = 9;  // keeps a thin tile, with its padding and offsets, within 48 KiB

struct TileArguments {
  const std::byte* input;
  std::byte* output;
  int log_x;
  int log_y;
  int pitch;  // bytes between rows in shared memory
  bool y_first;
  bool diagonal;
  Divisor fast_tiles;
  Divisor slow_tiles;
  MatrixView view;
};

// Transposes the square of narrow elements that these words hold.
__device__ __forceinline__ void transpose_words(uint32_t (&rows)[2]) {
  const uint32_t first = __byte_perm(rows[0], rows[1], 0x5410);
  rows[1] = __byte_perm(rows[0], rows[1], 0x7632);
  rows[0] = first;
}

__device__ __forceinline__ void transpose_words(uint32_t (&rows)[4]) {
  uint32_t even[2] = {__byte_perm(rows[0], rows[1], 0x6240), __byte_perm(rows[2], rows[3], 0x6240)};
  uint32_t odd[2] = {__byte_perm(rows[0], rows[1], 0x7351), __byte_perm(rows[2], rows[3], 0x7351)};
  transpose_words(even);
  transpose_words(odd);
  rows[0] = even[0];
  rows[1] = odd[0];
  rows[2] = even[1];
  rows[3] = odd[1];
}

template <class Word>
__device__ __forceinline__ void transpose_words(Word (&)[1]) {}

template <int Width, int Access>
__global__ void __launch_bounds__(kMaxBlockThreads)
    transpose_tiles(const __grid_constant__ TileArguments arguments) {
  constexpr int kWordBytes = greater(Width, 4);
  constexpr int kPackedRows = kWordBytes / Width;
  constexpr int kWords = Access / kWordBytes;
  constexpr int kLogElements = ceil_log2(Access / Width);
  constexpr int kBatch = (Access == 16 ? 4 : 8) / kPackedRows;  // loads in flight
  using Word = Bits<kWordBytes>;

  const MatrixView& view = arguments.view;
  const int tile_x = 1 << arguments.log_x;
  const int tile_y = 1 << arguments.log_y;
  uint32_t matrix = blockIdx.x;
  const uint32_t fast = arguments.fast_tiles.split(matrix);
  uint32_t slow = arguments.slow_tiles.split(matrix);
  if (arguments.diagonal) {
    uint32_t shifted = slow + fast;
    slow = arguments.slow_tiles.split(shifted);
  }
  const int64_t first_x = int64_t{arguments.y_first ? slow : fast} << arguments.log_x;
  const int64_t first_y = int64_t{arguments.y_first ? fast : slow} << arguments.log_y;
  const int size_x = lesser<int64_t>(view.x.count() - first_x, tile_x);
  const int size_y = lesser<int64_t>(view.y.count() - first_y, tile_y);

  SharedArena arena;
  int64_t* input_rows = arena.take<int64_t>(tile_y);
  int64_t* output_rows = arena.take<int64_t>(tile_x);
  std::byte* tile = arena.take<std::byte>(0);
  for (int i = threadIdx.x; i < size_y + size_x; i += blockDim.x) {
    const Offsets at = view.batch.locate(matrix);
    if (i < size_y) {
      input_rows[i] = at.input + view.y.locate(first_y + i).input + first_x * Width;
    } else {
      output_rows[i - size_y] =
          at.output + view.x.locate(first_x + i - size_y).output + first_y * Width;
    }
  }
  __syncthreads();

  // Element e of access a goes to row e * accesses + a of the tile. Neighbouring threads then write
  // neighbouring rows, which the padding puts in different banks.
  const int log_reads = arguments.log_x - kLogElements;
  const int read = threadIdx.x & ((1 << log_reads) - 1);
  const int y_step = (blockDim.x >> log_reads) * kPackedRows;
  if (read << kLogElements < size_x) {
    const std::byte* column = arguments.input + read * Access;
    for (int y = (threadIdx.x >> log_reads) * kPackedRows; y < size_y; y += kBatch * y_step) {
      Bits<Access> held[kBatch][kPackedRows];
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        if (y + b * y_step >= size_y) break;
#pragma unroll
        for (int r = 0; r < kPackedRows; ++r) {
          held[b][r] = load_bits<Access>(column + input_rows[y + b * y_step + r]);
        }
      }
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        if (y + b * y_step >= size_y) break;
        Word words[kPackedRows][kWords];
        memcpy(words, held[b], sizeof words);
        std::byte* target = tile + read * arguments.pitch + (y + b * y_step) * Width;
#pragma unroll
        for (int w = 0; w < kWords; ++w) {
          Word square[kPackedRows];
#pragma unroll
          for (int r = 0; r < kPackedRows; ++r) square[r] = words[r][w];
          transpose_words(square);
#pragma unroll
          for (int r = 0; r < kPackedRows; ++r) {
            store_bits(target + (w * kPackedRows + r) * (arguments.pitch << log_reads), square[r]);
          }
        }
      }
    }
  }
  __syncthreads();

  const int log_writes = arguments.log_y - kLogElements;
  const int write = threadIdx.x & ((1 << log_writes) - 1);
  if (write << kLogElements >= size_y) return;
#pragma unroll 4
  for (int x = threadIdx.x >> log_writes; x < size_x; x += blockDim.x >> log_writes) {
    const int row = ((x & ((1 << kLogElements) - 1)) << log_reads) + (x >> kLogElements);
    store_bits(arguments.output + output_rows[x] + write * Access,
               *reinterpret_cast<Bits<Access>*>(tile + row * arguments.pitch + write * Access));
  }
}

template <int Width, int Access>
void launch_tiles(Context& context, const PermuteProblem& problem, const MatrixView& view) {
  const auto tuning = problem.tuning->get<CudaTransposeTuning>(
      Width, problem.plan.bytes,
      Access == 16 ? Tunable::CudaTranspose : Tunable::CudaUnalignedTranspose);
  // Where the matrix is thinner than the tile, the tile gets longer instead.
  const int log_area = ceil_log2(tuning.tile_x * tuning.tile_y);
  const int most_x = lesser(ceil_log2(view.x.count()), kLogMaxSide);
  const int most_y = lesser(ceil_log2(view.y.count()), kLogMaxSide);
  const int log_x = lesser(most_x, greater(ceil_log2(tuning.tile_x), log_area - most_y));
  const int log_y = lesser(most_y, log_area - log_x);
  const int64_t tiles_x = ceil_div(view.x.count(), 1 << log_x);
  const int64_t tiles_y = ceil_div(view.y.count(), 1 << log_y);

  // A thread keeps its place in the row, so the block spans a row of either side.
  const int threads = std::max({(Width << (log_x + log_y)) / 16 / tuning.work,
                                (Width << greater(log_x, log_y)) / Access, kWarpSize});
  const int pitch = (Width << log_y) + tuning.padding * Access;
  const int64_t shared_bytes = shared_bytes_for<int64_t>(1 << log_y) +
                               shared_bytes_for<int64_t>(1 << log_x) + (pitch << log_x);
  const bool y_first = tuning.y_first != 0;
  launch(context, transpose_tiles<Width, Access>,
         {tiles_x * tiles_y * view.batch.count(), threads, shared_bytes},
         {problem.input, problem.output, log_x, log_y, pitch, y_first, tuning.diagonal != 0,
          Divisor(y_first ? tiles_y : tiles_x), Divisor(y_first ? tiles_x : tiles_y), view});
}

}  // namespace

void permute_by_tiles(Context& context, const PermuteProblem& problem, const MatrixView& view) {
  with_width(problem.plan.run_bytes, [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    if constexpr (kWidth < 16) {
      if (view.access_bytes < 16)
        return launch_tiles<kWidth, greater(kWidth, 4)>(context, problem, view);
    }
    launch_tiles<kWidth, 16>(context, problem, view);
  });
}

}  // namespace thops::cuda
