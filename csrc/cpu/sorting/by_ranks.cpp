// Short rows. An element's rank is the number of those that come before it, which vectors count
// without a branch.
#include <algorithm>

#include "cpu/primitives/slices/rows.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key, int Vectors>
THOPS_INLINE void rank_row(const WideKey<Key>* keys, int length, WideKey<Key>* ranks) {
  using Wide = WideKey<Key>;
  constexpr int kWidth = kLanes<Wide>;
  Vector<Wide> own[Vectors];
  Vector<Wide> counts[Vectors] = {};
  unroll<Vectors>([&](auto v) THOPS_INLINE_LAMBDA { own[v] = load(keys + v * kWidth); });
  // Of two equal keys, the one at the lower position comes first. Comparisons give -1.
  unroll<Vectors>([&](auto theirs) THOPS_INLINE_LAMBDA {
    const int count = lesser(length - theirs * kWidth, kWidth);
    for (int lane = 0; lane < count; ++lane) {
      const Vector<Wide> other = broadcast(keys[theirs * kWidth + lane]);
      unroll<Vectors>([&](auto v) THOPS_INLINE_LAMBDA {
        if (v < theirs) counts[v] -= other < own[v];
        if (v > theirs) counts[v] -= other <= own[v];
        if (v == theirs)
          counts[v] -= (other < own[v]) | ((other == own[v]) & (lane_numbers<Wide>() > lane));
      });
    }
  });
  unroll<Vectors>([&](auto v) THOPS_INLINE_LAMBDA { store(ranks + v * kWidth, counts[v]); });
}

template <class Key>
void sort_batch(const SortTask<Key> task, int64_t start, int count) {
  using Wide = WideKey<Key>;
  constexpr int kWidth = kLanes<Wide>;
  const auto length = static_cast<int>(task.length);
  // A row's last vectors reach into the next row, whose ranks are written later.
  Wide keys[kKeyBatch + 4 * kWidth];
  Wide ranks[kKeyBatch + 4 * kWidth];
  const Key* const bits = task.data + start;
#pragma omp simd
  for (int i = 0; i < count; ++i) keys[i] = task.codec.encode(bits[i]);
  std::fill_n(keys + count, 4 * kWidth, 0);
  const auto rank_rows = [&](auto vectors) THOPS_INLINE_LAMBDA {
    for (int row = 0; row < count; row += length)
      rank_row<Key, vectors>(keys + row, length, ranks + row);
  };
  unroll<4>([&](auto i) THOPS_INLINE_LAMBDA {
    if (ceil_div(length, kWidth) == i + 1) rank_rows(std::integral_constant<int, i + 1>());
  });

  Key unwanted[kKeyBatch];
  Key* const values = task.values != nullptr ? task.values + start : unwanted;
  int64_t* const indices = task.indices + start;
  for (int row = 0; row < count; row += length) {
    for_each_address(ranks + row, length, [=](int i, Wide rank) THOPS_INLINE_LAMBDA {
      indices[row + rank] = i;
      values[row + rank] = sizeof(Key) == 1 ? task.codec.canonical(bits[row + i]) : bits[row + i];
    });
  }
}

}  // namespace

bool fits_ranks(const SortProblem& problem) {
  const int lanes = width_of(problem.input.dtype) == 8 ? kLanes<int64_t> : kLanes<int32_t>;
  return problem.input.plan.length <= int64_t{4} * lanes;
}

void sort_by_ranks(const SortProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const SortTask<Key> task(problem);
    const int64_t at_once = kKeyBatch / task.length;
    parallel_for(task.rows, grain_for(task.length, 1 << 13), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += at_once)
        sort_batch(task, row * task.length,
                   static_cast<int>(lesser(end - row, at_once) * task.length));
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
