#pragma once

#include "cuda/slices/rows.cuh"
#include "cuda/team.cuh"

// The search of long rows for the first position of a key that they are known to hold.
namespace thops::cuda {

template <class Key>
struct IndexSearch {
  Key key;
  uint32_t first;
  uint32_t chunks_searched;
};

// Every thread of the block gets the first position of `key`, or UINT32_MAX.
template <class Key>
__device__ uint32_t search_elements(KeyCodec<Key> codec, const Key* bits, uint32_t count, Key key) {
  uint32_t first = UINT32_MAX;
  for_each_element(bits, count, [&](Key element, uint32_t position) {
    if (codec.encode(element) == key) first = lesser(first, position);
  });
  return Team::whole_block().min(first);
}

// For the block that has found the key. It tries the row's head, where a frequent key turns up.
template <class Key>
__device__ void start_search(const KeyedSlices<Key>& rows, int64_t slice, Key key,
                             IndexSearch<Key>& search) {
  const auto head = static_cast<uint32_t>(lesser<int64_t>(rows.plan.length, 4 * blockDim.x));
  const Key* bits = rows.data + rows.plan.locate(slice).input;
  const uint32_t first = search_elements(rows.codec, bits, head, key);
  if (threadIdx.x == 0) search = {key, first, 0};
}

inline constexpr int kSearchThreads = 256;

template <class Key, class Write>
__global__ void __launch_bounds__(kSearchThreads)
    search_chunks(const __grid_constant__ KeyedSlices<Key> rows, RowChunks chunks,
                  IndexSearch<Key>* searches, const __grid_constant__ Write write) {
  const RowChunk<Key> chunk(rows, chunks, blockIdx.x);
  IndexSearch<Key>& search = searches[chunk.slice];
  // A vote, because another block may lower `first` between two threads' reads of it.
  const bool is_settled = __syncthreads_or(__ldcg(&search.first) < chunk.begin + chunk.size);
  const uint32_t found =
      is_settled ? UINT32_MAX : search_elements(rows.codec, chunk.bits, chunk.size, search.key);
  if (threadIdx.x != 0) return;
  if (found != UINT32_MAX) atomicMin(&search.first, chunk.begin + found);
  __threadfence();
  if (atomicAdd(&search.chunks_searched, 1) + 1 == chunks.per_row) {
    __threadfence();
    write(chunk.slice, search.key, __ldcg(&search.first));
  }
}

// Completes one started search per row, and calls write(slice, key, index) on the device for each.
template <class Key, class Write>
void finish_searches(Context& context, const KeyedSlices<Key>& rows, IndexSearch<Key>* searches,
                     const Write& write) {
  const RowChunks chunks = RowChunks::of(rows.plan, 8 * context.limits.multiprocessors, 1 << 12);
  launch(context, search_chunks<Key, Write>, {chunks.blocks(rows.plan), kSearchThreads}, rows,
         chunks, searches, write);
}

}  // namespace thops::cuda
