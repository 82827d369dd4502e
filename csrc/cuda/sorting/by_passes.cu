// Long rows. The radix sort reads the input itself, and its last pass writes the results.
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
  const uint32_t* only_if;

  __device__ bool is_wanted() const { return only_if == nullptr || *only_if != 0; }

  __device__ __forceinline__ Item read(int64_t row, uint32_t index) const {
    return {task.codec.encode(task.data[row + index]), index};
  }

  __device__ __forceinline__ void write(int64_t row, uint32_t rank, Item item) const {
    task.put(row, rank, static_cast<Key>(item.key()), item.position());
  }
};

}  // namespace

void sort_by_passes(Context& context, const SortProblem& problem, const uint32_t* only_if) {
  with_key_type(problem.input.dtype, [&](auto key) {
    using Key = decltype(key);
    using Item = FarPlacedKey<Key>;
    const SortTask<Key> task(problem);
    const int64_t count = task.rows * task.length;
    Item* last_read = sizeof(Key) == 1 ? nullptr : context.scratch<Item>(count);
    Item* other = sizeof(Item) == sizeof(int64_t) ? reinterpret_cast<Item*>(task.indices)
                                                  : context.scratch<Item>(count);
    radix::sort_rows(context, TensorEnds<Key>{task, only_if}, last_read, other, task.rows,
                     task.length, sizeof(Key));
  });
}

}  // namespace thops::cuda
