#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/primitives/slices/rows.h"
#include "cpu/runtime/kernels.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
void label_runs(const UniqueProblem& problem, const Key* sorted, const int64_t* order) {
  const KeyCodec<Key> codec(problem.dtype);
  const auto starts_run = [=](int64_t i) THOPS_INLINE_LAMBDA {
    return codec.encode(sorted[i]) != codec.encode(sorted[i - 1]);
  };
  // A part has the runs that start in it.
  const auto next_start = [&](int64_t i) -> int64_t {
    if (i == 0) return 0;
    const Key key = codec.encode(sorted[i - 1]);
    const auto is_same = [&](Key bits) { return codec.encode(bits) == key; };
    return std::partition_point(sorted + i, sorted + problem.length, is_same) - sorted;
  };
  const RowParts parts(problem.length);
  std::vector<int64_t> ranks(parts.count + 1);
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    int64_t runs = begin == 0;
    for (int64_t i = greater<int64_t>(begin, 1); i < end; ++i) runs += starts_run(i);
    ranks[part + 1] = runs;
  });
  std::inclusive_scan(ranks.begin(), ranks.end(), ranks.begin());
  *problem.found = ranks.back();

  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    constexpr int kAhead = 24;
    const UniqueProblem own = problem;
    int64_t rank = ranks[part] - 1;
    int64_t start = -1;
    const auto end_run = [&](int64_t stop) THOPS_INLINE_LAMBDA {
      if (start >= 0) own.put(rank, sorted[start], order[start], stop - start);
    };
    for (int64_t i = begin; i < end; ++i) {
      if (i == 0 || starts_run(i)) {
        end_run(i);
        ++rank;
        start = i;
      }
      if (own.inverse == nullptr) continue;
      prefetch(own.inverse + order[lesser(i + kAhead, end - 1)], 0);
      own.inverse[order[i]] = rank;
    }
    end_run(next_start(end));
  });
}

}  // namespace

void unique_by_sorting(const UniqueProblem& problem) {
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    const Buffer<Key> sorted(problem.length);
    const Buffer<int64_t> order(problem.length);
    sort(problem.sort_into(sorted.data(), order.data()));
    label_runs(problem, sorted.data(), order.data());
  });
}

}  // namespace thops::cpu::THOPS_ISA
