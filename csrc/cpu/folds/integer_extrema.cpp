// amin and amax of integers. A key gives back every bit of its element, so no position is kept, and
// a vector has as many lanes as it has elements.
#include "core/folds/assemble.h"
#include "cpu/folds/strategies.h"
#include "cpu/primitives/fold/engine.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
struct GreatestKey : RuleBase<Key> {
  using State = Key;
  static constexpr Key kPadding = kMinKey<Key>;
  // The order does not matter, and folding the lanes is most of the work in a shorter leaf.
  static constexpr int kRowLeafBytes = 4096;

  KeyCodec<Key> codec;

  GreatestKey(DType dtype, bool is_minimum) : codec(dtype) {
    if (is_minimum) codec.reverse();
  }

  template <class V>
  THOPS_INLINE V prepare(V bits, AnchorOf<V>) const {
    return bits ^ codec.flip;
  }

  template <class V>
  THOPS_INLINE static Terms<V, 1> term(V key, V, V) {
    return {{key}};
  }

  template <class V>
  THOPS_INLINE static Terms<V, 1> add(Terms<V, 1> a, Terms<V, 1> b) {
    return {{greater(a.part[0], b.part[0])}};
  }

  THOPS_INLINE static State state(Terms<Key, 1> greatest, Key, int64_t) { return greatest.part[0]; }
  THOPS_INLINE static State merge(State a, State b) { return greater(a, b); }

  template <class Put>
  THOPS_INLINE void conclude(State key, int64_t, AnchorOf<Key>, Put put) const {
    const auto bits = static_cast<Key>(key ^ codec.flip);
    put(sizeof(Key) == 1 ? codec.canonical(bits) : bits);
  }
};

}  // namespace

void fold_integer_extrema(const FoldProblem& problem) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) {
    const GreatestKey<Key> rule(problem.input.dtype, problem.kind == FoldKind::Min);
    run_fold(fold_of<Key>(problem, rule, ArraySink<Key>{static_cast<Key*>(problem.values)}));
  });
}

}  // namespace thops::cpu::THOPS_ISA
