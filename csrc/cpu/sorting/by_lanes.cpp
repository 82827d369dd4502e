// Short rows are sorted many at a time, so that no loop is as short as they are.
#include "cpu/primitives/row_sorter.h"
#include "cpu/primitives/word_sort.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A batch stays in L1 with all its arrays, unless that would leave lanes empty.
constexpr int kUsualBatch = 512;
constexpr int kLargestBatch = greater(kUsualBatch, kLanes<int32_t>* kLongestInLane);

template <class Key>
void sort_batches(const SortTask<Key> task, int64_t begin, int64_t end) {
  const auto length = static_cast<int>(task.length);
  const int at_once = greater(kUsualBatch / kLanes<int32_t> / length, 1) * kLanes<int32_t>;
  uint32_t row_starts[kLargestBatch];
  for (int row = 0; row < lesser<int64_t>(at_once, end - begin); ++row) {
    for (int i = row * length; i < (row + 1) * length; ++i) row_starts[i] = row * length;
  }
  alignas(kVectorBytes) Key keys[kLargestBatch];
  RowSorter<Key> sorter;
  for (int64_t first = begin; first < end; first += at_once) {
    const auto rows = static_cast<int>(lesser<int64_t>(end - first, at_once));
    const int count = rows * length;
    const Key* const bits = task.data + first * length;
    for (int i = 0; i < count; i += kCacheLineBytes / sizeof(Key)) prefetch(bits + count + i, 0);
#pragma omp simd
    for (int i = 0; i < count; ++i) keys[i] = task.codec.encode(bits[i]);
    const auto sorted = sorter.sort_short_rows(keys, rows, length);

    int64_t* const indices = task.indices + first * length;
#pragma omp simd
    for (int i = 0; i < count; ++i) indices[i] = sorted.values[i] - row_starts[i];
    if (task.values == nullptr) continue;
    Key* const values = task.values + first * length;
    if (task.codec.float_sign == 0) {
#pragma omp simd
      for (int i = 0; i < count; ++i) values[i] = task.codec.decode(sorted.keys[i]);
    } else {
      for_each_address(sorted.values, count, [=](int i, uint32_t position) THOPS_INLINE_LAMBDA {
        values[i] = bits[position];
      });
    }
  }
}

}  // namespace

void sort_by_lanes(const SortProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const SortTask<Key> task(problem);
    parallel_for(task.rows, grain_for(task.length, 1 << 12),
                 [&](int64_t begin, int64_t end) { sort_batches(task, begin, end); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
