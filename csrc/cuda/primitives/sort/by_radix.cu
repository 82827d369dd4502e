#include "cuda/primitives/sort/by_radix.cuh"
#include "cuda/primitives/sort/on_device.h"

namespace thops::cuda {
namespace {

template <class Placed>
struct ItemArrays {
  using Item = Placed;
  static constexpr bool kSkipsPasses = false;

  const Item* items;
  Item* sorted;

  __device__ static bool is_wanted() { return true; }

  template <int Count, class IndexAt>
  __device__ __forceinline__ void read(int64_t row, IndexAt index_at, Item (&own)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) own[i] = items[row + index_at(i)];
  }

  __device__ void write(int64_t row, uint32_t rank, Item item) const {
    sorted[row + rank] = item;
  }
};

}  // namespace

template <class Item>
const Item* sort_by_radix(Context& context, Item* items, Item* spare, int64_t rows, int64_t length,
                          int key_bytes) {
  const ItemArrays<Item> ends{items, key_bytes == 1 ? spare : items};
  radix::sort_rows(context, ends, spare, items, rows, length, 8 * key_bytes);
  return ends.sorted;
}

template const PlacedKey<int32_t>* sort_by_radix(Context&, PlacedKey<int32_t>*, PlacedKey<int32_t>*,
                                                 int64_t, int64_t, int);
template const PlacedKey<int64_t>* sort_by_radix(Context&, PlacedKey<int64_t>*, PlacedKey<int64_t>*,
                                                 int64_t, int64_t, int);

}  // namespace thops::cuda
