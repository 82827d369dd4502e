#include "cuda/primitives/slices/rows.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kLogTileElements = 11;
constexpr int kPerThread = (1 << kLogTileElements) / kThreads;
constexpr int kMaxLogTileSlices = 5;

// Tiles are 2^log_slices slices by as many positions as make kTileElements, so that three long
// interleaved slices fill a block as well as a thousand do.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    pack_rows(Gate gate, const __grid_constant__ KeyedSlices<Key> input, Key* rows, int log_slices,
              uint32_t slice_tiles) {
  gate.for_each_block([&](uint32_t block_number) {
    __shared__ Key tile[(1 << kLogTileElements) + 2 * kWarpSize];
    const SlicePlan& plan = input.plan;
    const int log_positions = kLogTileElements - log_slices;
    const int pitch = (1 << log_positions) + (kWarpSize >> log_slices);
    const int64_t first_slice = int64_t{block_number % slice_tiles} << log_slices;
    const int64_t first_position = int64_t{block_number / slice_tiles} << log_positions;

    const int row = threadIdx.x & ((1 << log_slices) - 1);
    if (first_slice + row < plan.slices) {
      const Key* source = input.data + plan.locate(first_slice + row).input;
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        const int column = (threadIdx.x + i * kThreads) >> log_slices;
        const int64_t position = lesser(first_position + column, plan.length - 1);
        tile[row * pitch + column] = __ldg(source + position * plan.stride);
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const int element = threadIdx.x + i * kThreads;
      const int out_row = element >> log_positions;
      const int column = element & ((1 << log_positions) - 1);
      if (first_slice + out_row < plan.slices && first_position + column < plan.length) {
        rows[(first_slice + out_row) * plan.length + first_position + column] =
            tile[out_row * pitch + column];
      }
    }
  });
}

}  // namespace

template <class Key>
KeyedSlices<Key> as_rows(Context& context, const KeyedSlices<Key>& input, const uint32_t* flag) {
  const SlicePlan& plan = input.plan;
  if (plan.stride == 1) return input;

  Key* rows = context.scratch<Key>(plan.slices * plan.length);
  const int log_slices = plan.interleaved() ? lesser(ceil_log2(plan.slices), kMaxLogTileSlices) : 0;
  const int64_t slice_tiles = ceil_div(plan.slices, 1 << log_slices);
  const int64_t position_tiles = ceil_div(plan.length, 1 << (kLogTileElements - log_slices));
  launch_if(context, flag, pack_rows<Key>, {slice_tiles * position_tiles, kThreads}, input, rows,
            log_slices, static_cast<uint32_t>(slice_tiles));

  KeyedSlices<Key> packed = input;
  packed.data = rows;
  packed.plan.stride = 1;
  int64_t stride = plan.length;
  for (int dim = 0; dim < plan.batch_dims; ++dim) {
    packed.plan.batch[dim].input_stride = stride;
    stride *= plan.batch[dim].size;
  }
  return packed;
}

#define THOPS_INSTANTIATE(Key) \
  template KeyedSlices<Key> as_rows(Context&, const KeyedSlices<Key>&, const uint32_t*);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
