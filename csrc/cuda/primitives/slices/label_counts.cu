#include "cuda/primitives/slices/label_counts.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

constexpr int kBlocksPerMultiprocessor = 4;

// Each label has a counter in every bank. The lanes of a warp keep to different banks, whether they
// have different columns or share one, so that no data makes them wait for each other.
template <class Key>
__global__ void __launch_bounds__(kPanelThreads, kBlocksPerMultiprocessor)
    count_chunk(const __grid_constant__ KeyedSlices<Key> input, Labeler<Key> labeler,
                const __grid_constant__ LabelCounts all) {
  constexpr bool kHasStrays = Labeler<Key>::kHasStrays;
  if (kHasStrays && is_raised(all.gave_up)) return;
  uint32_t* counters = SharedArena().take<uint32_t>(0);
  for (int i = threadIdx.x; i < kLabels * kWarpSize / 4; i += kPanelThreads)
    reinterpret_cast<uint4*>(counters)[i] = {};
  __syncthreads();

  const PanelShape& shape = all.shape;
  // Neighbouring panels share sectors, so they are neighbours in the grid.
  const auto panels = static_cast<uint32_t>(shape.panels);
  const uint32_t chunk = blockIdx.x / panels;
  const Panel panel(input.plan, shape, blockIdx.x - chunk * panels);
  const PanelReader<Key> reader(input, shape, panel);
  const uint32_t columns = shape.columns.value();
  const uint32_t copies = shape.columns.divide(kWarpSize);
  uint32_t* own = counters + threadIdx.x % (copies * columns);

  const uint32_t first_tile = chunk * all.tiles_per_chunk;
  uint32_t absent = 0;
  for (uint32_t tile = first_tile; tile < lesser(first_tile + all.tiles_per_chunk, shape.tiles);
       ++tile) {
    const Batch<Key> batch = reader.load(tile);
    absent += Batch<Key>::kLength - __popc(batch.present);
    uint32_t label = 0;
    labeler.with_function([&](auto label_of) {
#pragma unroll
      for (int i = 0; i < Batch<Key>::kLength; ++i) {
        label = label_of(batch[i]);
        atomicAdd(own + label * kWarpSize, 1);
      }
    });
    if (kHasStrays && tile == first_tile &&
        __syncthreads_count(label == labeler.kStray) > kPanelThreads / 2) {
      *all.gave_up = 1;
      return;
    }
  }
  // Those were counted as zeros.
  if (absent != 0) atomicAdd(own, -absent);
  __syncthreads();

  for (uint32_t i = threadIdx.x; i < kLabels * columns; i += kPanelThreads) {
    // Eight labels fill a sector of the totals.
    uint32_t label = i / 8;
    const uint32_t column = shape.columns.split(label);
    label = 8 * label + i % 8;
    uint32_t total = 0;
    // Labels start at different copies, and so in different banks.
    for (uint32_t j = 0, copy = label % copies; j < copies;
         ++j, copy = copy + 1 == copies ? 0 : copy + 1)
      total += counters[label * kWarpSize + copy * columns + column];
    if (total == 0) continue;
    if (!kHasStrays) label = key_ordinal(input.codec.encode(static_cast<Key>(label)));
    const int64_t counter = (panel.first_slice + column) * kLabels + label;
    atomicAdd(all.counts + counter, total);
    if (all.chunks > 1) atomicMax(all.chunks_left + counter, all.chunks - chunk);
  }
}

}  // namespace

template <class Key>
LabelCounts count_labels(Context& context, const KeyedSlices<Key>& input) {
  const PanelShape shape(input);
  const int64_t resident = int64_t{kBlocksPerMultiprocessor} * context.device.multiprocessors;
  // Few panels fill one wave exactly. More would leave the last wave partly empty, so they are cut
  // finer. A block should have several times more elements than counters.
  const int64_t wanted =
      shape.panels <= resident / 6 ? resident / shape.panels : ceil_div(2 * resident, shape.panels);
  const int64_t tiles_per_chunk = greater<int64_t>(ceil_div(shape.tiles, wanted), 4);
  const int64_t chunks = ceil_div(shape.tiles, tiles_per_chunk);
  const int64_t counters = input.plan.slices * kLabels;
  constexpr int kFlagWords = 8;
  auto* zeros = zeroed_scratch<uint32_t>(context, kFlagWords + (chunks > 1 ? 2 : 1) * counters);
  const LabelCounts all{shape,
                        static_cast<uint32_t>(chunks),
                        static_cast<uint32_t>(tiles_per_chunk),
                        zeros,
                        zeros + kFlagWords,
                        zeros + kFlagWords + counters};
  launch(context, count_chunk<Key>,
         {shape.panels * chunks, kPanelThreads, shared_bytes_for<uint32_t>(kLabels * kWarpSize)},
         input, Labeler<Key>(input.codec), all);
  return all;
}

#define THOPS_INSTANTIATE(Key) template LabelCounts count_labels(Context&, const KeyedSlices<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
