#include "cuda/primitives/slices/panels.cuh"
#include "cuda/primitives/slices/rows.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

constexpr int kPacksPerThread = 4;

// A block takes a stretch of a panel. Neighbouring threads gather packs of neighbouring slices, and
// then store neighbouring packs of a row.
template <class Key>
__global__ void __launch_bounds__(kPanelThreads)
    pack_rows(Gate gate, const __grid_constant__ KeyedSlices<Key> input,
              const __grid_constant__ PanelShape shape, Divisor panels, Divisor packs_per_tile,
              uint32_t packs_per_row, uint4* rows) {
  gate.for_each_block([&](uint32_t block) {
    __shared__ uint4 tile[kPanelThreads * kPacksPerThread + kMaxPanelColumns];
    const Panel panel(input.plan, shape, panels.split(block));
    const uint32_t first_pack = block * packs_per_tile.value();
    const uint32_t packs = lesser(packs_per_row - first_pack, packs_per_tile.value());
    const uint32_t pitch = packs_per_tile.value() + 1;

    uint32_t own = threadIdx.x;
    const uint32_t column = shape.columns.split(own);
    if (column < panel.columns && own < shape.rows_per_load.value()) {
      const Key* slice = input.data + input.plan.locate(panel.first_slice + column).input;
      uint4 gathered[kPacksPerThread];
#pragma unroll
      for (int i = 0; i < kPacksPerThread; ++i) {
        const uint32_t pack = lesser(own + i * shape.rows_per_load.value(), packs - 1);
        gathered[i] = gather_pack(slice, input.plan.stride, (first_pack + pack) * kPerPack<Key>,
                                  input.length() - 1);
      }
#pragma unroll
      for (int i = 0; i < kPacksPerThread; ++i)
        tile[column * pitch + own + i * shape.rows_per_load.value()] = gathered[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      uint32_t row = threadIdx.x + i * kPanelThreads;
      const uint32_t pack = packs_per_tile.split(row);
      if (row < panel.columns && pack < packs)
        rows[(panel.first_slice + row) * packs_per_row + first_pack + pack] =
            tile[row * pitch + pack];
    }
  });
}

}  // namespace

template <class Key>
KeyedSlices<Key> as_rows(Context& context, const KeyedSlices<Key>& input, const uint32_t* flag) {
  const SlicePlan& plan = input.plan;
  if (plan.stride == 1) return input;

  // Rows start on sectors.
  const int64_t packs_per_row = round_up(ceil_div(plan.length, kPerPack<Key>), 2);
  auto* rows = context.scratch<uint4>(plan.slices * packs_per_row);
  const PanelShape shape(input);
  const int64_t packs_per_tile = shape.rows_per_load.value() * kPacksPerThread;
  launch_if(context, flag, pack_rows<Key>,
            {shape.panels * ceil_div(packs_per_row, packs_per_tile), kPanelThreads}, input, shape,
            Divisor(shape.panels), Divisor(packs_per_tile), static_cast<uint32_t>(packs_per_row),
            rows);

  KeyedSlices<Key> packed = input;
  packed.data = reinterpret_cast<const Key*>(rows);
  packed.plan.stride = 1;
  int64_t stride = packs_per_row * kPerPack<Key>;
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
