// The first NaN of a window is in the first of its rows that has one, and likewise for zeros.
// Finding it is therefore a separable filter, and costs what a maximum does.
#include "cpu/filters/key_rows.h"
#include "cpu/filters/ordered_passes.h"
#include "cpu/filters/strategies.h"
#include "cpu/filters/winner_steps.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Stands for any element that is not sought. As a float it is neither zero nor NaN.
constexpr int kOther = 1;

// The zeros, or the NaNs.
template <class Key>
struct Sought {
  Key least;  // magnitude
  Key most;

  template <class Bits>
  THOPS_INLINE auto holds(Bits bits) const {
    const Bits magnitude = bits & kMaxKey<Key>;
    return (magnitude >= least) & (magnitude <= most);
  }
};

template <class Key>
struct SearchProblem : RankProblem {
  DType output_dtype;
  Sought<Key> sought;
  bool is_first_pass = true;
  bool is_last_pass = false;
};

struct FirstSought {
  template <class V>
  THOPS_INLINE static V of(V earlier, V later) {
    return earlier == kOther ? later : earlier;
  }
};

template <class Key>
class SearchSteps : public WinnerSteps<Key, FirstSought, SearchProblem<Key>> {
  using Base = WinnerSteps<Key, FirstSought, SearchProblem<Key>>;
  using Base::problem_;
  using V = Vector<Key>;

 public:
  using Base::Base;

  void load_rows(RowSpan<Key> rows, const Band& band, RowRun run) const {
    const auto marked = [sought = problem_.sought](V bits) THOPS_INLINE_LAMBDA {
      return sought.holds(bits) ? bits : V{} + kOther;
    };
    const Key constant = marked(broadcast(static_cast<Key>(problem_.value_bits)))[0];
    load_converted(rows.first, rows.pitch, problem_.stencil,
                   static_cast<const Key*>(problem_.input), band.image.input, band, run, constant,
                   [=](const Key* source, int64_t count, Key* target)
                       THOPS_INLINE_LAMBDA { map_run(source, count, target, marked); });
  }

  void store_rows(const Band& band, int64_t y, RowSpan<Key> rows, int count) const {
    const Sought<Key> sought = problem_.sought;
    const int width = band.width;
    for (int row = 0; row < count; ++row) {
      const Key* const found = rows[row];
      Key* const results =
          static_cast<Key*>(problem_.output) + band.output_row(problem_.stencil, y + row);
      if (!problem_.is_last_pass) {
        std::copy_n(found, width, results);
        continue;
      }
#pragma omp simd
      for (int x = 0; x < width; ++x) results[x] = sought.holds(results[x]) ? found[x] : results[x];
    }
  }
};

template <class Key>
bool is_among_results(const RankProblem& problem, Sought<Key> sought) {
  constexpr int64_t kRun = 4096;
  std::atomic<bool> is_found = false;
  const auto* const results = static_cast<const Key*>(problem.output);
  parallel_for(problem.stencil.pixels(), 16 * kRun, [&](int64_t begin, int64_t end) {
    for (; begin < end && !is_found.load(std::memory_order_relaxed); begin += kRun) {
      Key found = 0;
      for (int64_t i = begin, stop = lesser(begin + kRun, end); i < stop; ++i)
        found |= sought.holds(results[i]);
      if (found != 0) is_found = true;
    }
  });
  return is_found;
}

template <class Key>
void restore(const RankProblem& problem, Sought<Key> sought) {
  if (is_among_results(problem, sought))
    run_ordered_passes<SearchSteps<Key>>(SearchProblem<Key>{problem, problem.dtype, sought});
}

}  // namespace

void restore_by_rows(const RankProblem& problem) {
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    if constexpr (sizeof(Key) > 1) {
      restore<Key>(problem, {0, 0});
      restore<Key>(problem,
                   {static_cast<Key>(KeyCodec<Key>(problem.dtype).infinity + 1), kMaxKey<Key>});
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
