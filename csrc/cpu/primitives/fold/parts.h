#pragma once

#include <bit>

#include "core/primitives/fold/order.h"
#include "cpu/runtime/host.h"

// Splits the length of a fold between threads, and merges leaves as order.h prescribes.
namespace thops::cpu::THOPS_ISA {

inline constexpr int64_t kFoldElementsPerThread = 1 << 15;

// Folds `count` leaves of `width` slices as a tree of neighbours; leaf(number, states) folds one.
template <class Fold, int MaxWidth, class Leaf>
void fold_tree(int64_t first, int64_t count, int width, typename Fold::State* states, Leaf& leaf) {
  if (count == 1) return leaf(first, states);
  const auto half = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count - 1)));
  typename Fold::State later[MaxWidth];
  fold_tree<Fold, MaxWidth>(first, half, width, states, leaf);
  fold_tree<Fold, MaxWidth>(first + half, count - half, width, later, leaf);
  for (int i = 0; i < width; ++i) states[i] = Fold::merge(states[i], later[i]);
}

// Aligned runs of leaves, as few as still give each thread several tiles to fold.
template <class Fold>
class FoldParts {
  using State = typename Fold::State;

 public:
  FoldParts(const Fold& fold, int64_t tiles, int64_t leaves)
      : fold_(fold), leaves_(leaves), run_(leaves) {
    const SlicePlan& plan = fold.plan();
    if (leaves_ == 1 || plan.slices * plan.length < 2 * kFoldElementsPerThread) return;
    const int64_t threads = available_threads();
    if (threads == 1 || tiles % threads == 0 || tiles >= 8 * threads) return;
    run_ = floor_pow2(leaves_ * tiles / (8 * threads));
    partials_.reserve(count() * plan.slices);
  }

  int64_t count() const { return ceil_div(leaves_, run_); }
  int64_t first_leaf(int64_t part) const { return part * run_; }
  int64_t leaves_in(int64_t part) const { return lesser(run_, leaves_ - first_leaf(part)); }
  State* partials(int64_t part, int64_t slice) const {
    return partials_.data() + part * fold_.plan().slices + slice;
  }

  void merge() const {
    if (count() == 1) return;
    const SlicePlan& plan = fold_.plan();
    parallel_for(plan.slices, grain_for(count(), 4096), [&](int64_t begin, int64_t end) {
      for (int64_t slice = begin; slice < end; ++slice) {
        State total;
        auto part = [&](int64_t number, State* state) { *state = *partials(number, slice); };
        fold_tree<Fold, 1>(0, count(), 1, &total, part);
        fold_.finish(total, plan.locate(slice));
      }
    });
  }

 private:
  const Fold& fold_;
  int64_t leaves_;
  int64_t run_;
  Buffer<State> partials_;
};

}  // namespace thops::cpu::THOPS_ISA
