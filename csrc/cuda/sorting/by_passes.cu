// Long rows of narrow keys, and the longest of any. The radix sort reads the input itself, and its
// last pass writes the results.
#include "cuda/primitives/sort/by_radix.cuh"
#include "cuda/primitives/sort/placed_key.h"
#include "cuda/sorting/strategies.h"

namespace thops::cuda {
namespace {

template <class Key>
struct TensorEnds {
  using Item = FarPlacedKey<Key>;
  static constexpr bool kSkipsPasses = true;

  SortTask<Key> task;

  __device__ bool is_wanted() const { return cuda::is_wanted(task.only_if); }

  template <int Count, class IndexAt>
  __device__ __forceinline__ void read(int64_t row, IndexAt index_at, Item (&items)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const auto index = static_cast<uint32_t>(index_at(i));
      items[i] = {task.codec.encode((task.data + row)[index]), index};
    }
  }

  __device__ __forceinline__ void write(int64_t row, uint32_t rank, Item item) const {
    task.put(row, rank, static_cast<Key>(item.key()), item.position());
  }
};

}  // namespace

void sort_by_passes(Context& context, const SortProblem& problem) {
  with_key_type(problem.input.dtype, [&](auto key) {
    using Key = decltype(key);
    using Item = FarPlacedKey<Key>;
    const SortTask<Key> task(problem);
    const int64_t count = task.rows * task.length;
    Item* last_read = sizeof(Key) == 1 ? nullptr : context.scratch<Item>(count);
    Item* other = sizeof(Item) == sizeof(int64_t) ? reinterpret_cast<Item*>(task.indices)
                                                  : context.scratch<Item>(count);
    radix::sort_rows(context, TensorEnds<Key>{task}, last_read, other, task.rows, task.length,
                     8 * sizeof(Key));
  });
}

}  // namespace thops::cuda
