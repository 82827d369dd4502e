// Rows of 4- or 8-byte keys that fit in a block.
#include "cuda/runtime/launch.cuh"
#include "cuda/sorting/spread.cuh"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

template <class Key>
struct Row {
  const Key* bits;
  const KeyCodec<Key>& codec;
  uint32_t last_position;
  static constexpr uint32_t first_position = 0;

  __device__ Key bits_at(int index) const { return __ldg(bits + index); }
  __device__ Key key_of(Key element) const { return codec.encode(element); }
  __device__ static uint32_t position_at(int index) { return index; }
};

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    spread_rows(const __grid_constant__ SortTask<Key> task) {
  if (!is_wanted(task.only_if)) return;
  const auto length = static_cast<int>(task.length);
  const int64_t row = blockIdx.x * task.length;
  Spread<Key>(length, length)
      .sort(Row<Key>{task.data + row, task.codec, length - 1U},
            [&](uint32_t rank, PlacedKey<Key> item) {
              task.put(row, rank, item.key(), item.position());
            });
}

}  // namespace

bool sort_by_spreading(Context& context, const SortProblem& problem) {
  return with_wide_key_type(problem.input.dtype, [&](auto key) {
    using Key = decltype(key);
    const SortTask<Key> task(problem);
    if (task.length > Spread<Key>::largest_capacity(context)) return false;
    const int threads = threads_for_row(context, task.rows, task.length, Spread<Key>::kOwn);
    launch(context, spread_rows<Key>, {task.rows, threads, Spread<Key>::shared_bytes(task.length)},
           task);
    return true;
  });
}

}  // namespace thops::cuda
