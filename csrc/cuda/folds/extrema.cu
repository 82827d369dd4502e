#include "core/folds/assemble.h"
#include "cuda/folds/strategies.h"
#include "cuda/primitives/fold/engine.cuh"
#include "cuda/primitives/levels.h"

namespace thops::cuda {
namespace {

template <class Key>
inline constexpr bool kSharesWord = sizeof(Key) <= 2;

// Gives what Extremum does, in one step instead of two: a term is a level with its position, and
// adding keeps the better. A narrow level has the position, inverted, in its low bits.
template <class Key>
struct FirstHighest : RuleBase<typename Levels<Key>::Level, kSharesWord<Key> ? 1 : 2> {
  using Level = typename Levels<Key>::Level;
  using Best = Terms<Level, kSharesWord<Key> ? 1 : 2>;
  static constexpr uint32_t kLast = kLongestFreeLeaf - 1;

  struct State {
    Level level;
    int64_t index;
  };

  Levels<Key> levels;
  Key neutral;  // the lowest element

  FirstHighest(DType dtype, bool is_minimum) : levels(KeyCodec<Key>(dtype), is_minimum) {
    const KeyCodec<Key> codec(dtype);
    const Key highest = codec.infinity;
    neutral = codec.decode(is_minimum           ? highest
                           : is_floating(dtype) ? Key(-highest)
                                                : kMinKey<Key>);
  }

  THOPS_INLINE Level prepare(Level bits, AnchorOf<Level>) const {
    return levels.exact(bits << Levels<Key>::kShift);
  }

  THOPS_INLINE static Best term(Level level, Level, Level position) {
    if constexpr (kSharesWord<Key>) {
      return {{level + (kLast - position)}};
    } else {
      return {{level, kLast - position}};
    }
  }

  THOPS_INLINE static Best add(Best a, Best b) {
    if constexpr (kSharesWord<Key>) {
      return {{greater(a.part[0], b.part[0])}};
    } else if constexpr (sizeof(Key) == 4) {
      const auto whole = [](Best best) { return uint64_t{best.part[0]} << 32 | best.part[1]; };
      return whole(a) < whole(b) ? b : a;
    } else {
      const bool is_later = inverted_position(a) < inverted_position(b);
      return (a.part[0] < b.part[0]) | ((a.part[0] == b.part[0]) & is_later) ? b : a;
    }
  }

  THOPS_INLINE static Best place(Best best, int first) {
    best.part[kSharesWord<Key> ? 0 : 1] -= first;
    return best;
  }

  THOPS_INLINE static State state(Best best, Level, int64_t start) {
    return {level_of(best), start + (kLast - inverted_position(best))};
  }

  THOPS_INLINE static State merge(State earlier, State later) {
    return later.level > earlier.level ? later : earlier;
  }

  template <class Put>
  THOPS_INLINE void conclude(State best, int64_t, AnchorOf<Level>, Put put) const {
    // A neutral before the slice comes first if all the elements are as low.
    put(State{best.level, greater<int64_t>(best.index, 0)});
  }

 private:
  THOPS_INLINE static Level level_of(Best best) {
    return kSharesWord<Key> ? best.part[0] & ~kLast : best.part[0];
  }

  THOPS_INLINE static uint32_t inverted_position(Best best) {
    if constexpr (kSharesWord<Key>) {
      return best.part[0] & kLast;
    } else {
      return static_cast<uint32_t>(best.part[1]);
    }
  }
};

// Reading the element again would keep a block waiting, so its level gives the value if it can.
template <class Key>
struct LevelSink {
  ElementSink<Key> outputs;
  Levels<Key> levels;

  template <class Source>
  THOPS_INLINE void put(const Source& source, SliceOffsets at,
                        typename FirstHighest<Key>::State best) const {
    if (outputs.indices != nullptr) outputs.indices[at.output] = best.index;
    if (outputs.values == nullptr) return;
    outputs.values[at.output] = outputs.codec.bits_of(
        levels.key_of(best.level), [&] { return source.element(at, best.index); });
  }
};

}  // namespace

void fold_extrema(Context& context, const FoldProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const FirstHighest<Key> rule(problem.input.dtype, problem.kind == FoldKind::Min);
    run_fold(context,
             fold_of<Key>(problem, rule, LevelSink<Key>{element_sink<Key>(problem), rule.levels}));
  });
}

}  // namespace thops::cuda
