#pragma once

#include "core/groups/problem.h"
#include "core/primitives/fold/rules.h"

// The folds of groups, made from the dense folds' rules. An element is read as a `Word`: a float as
// float or double, and anything else as its bits, with zeros above.
//
//   anchor(at, first)            of a group's column, where first() reads its first Word
//   lift(word, anchor, row)      an element's Partial
//   add(a, b), padding()         the Partials of a leaf, in the order of fold/order.h
//   state(partial), merge(a, b)  the State of a leaf, and of neighbouring leaves
//   finish(state, anchor, size, at, initial)   the Result, which is stored as the result's dtype
//
// If kMayOverflow and a leaf's sum is not finite, its Words are added again times kShrink.
namespace thops {

template <class WordType>
struct GroupRule {
  using Word = WordType;
  using Result = std::conditional_t<std::is_floating_point_v<Word>, Word, uint64_t>;
  struct Anchor {};
  static constexpr bool kMayOverflow = false;
  static constexpr bool kHasValues = true;
  static constexpr bool kTakesInitial = true;

  GroupFoldProblem problem;

  template <class First>
  THOPS_INLINE static Anchor anchor(SliceOffsets, First) {
    return {};
  }
};

template <class Word>
struct GroupSum : GroupRule<Word> {
  using Dense = std::conditional_t<sizeof(Word) == 8, SumOfDoubles, Sum<float>>;
  using Anchor = typename GroupRule<Word>::Anchor;
  using Partial = Word;
  using State = typename Dense::State;
  static constexpr bool kMayOverflow = true;
  static constexpr Word kShrink = Dense::kShrink;

  THOPS_INLINE static Partial lift(Word word, Anchor, uint32_t) { return word; }
  THOPS_INLINE static Partial padding() { return 0; }
  THOPS_INLINE static Partial add(Partial a, Partial b) { return a + b; }
  THOPS_INLINE static State state(Partial sum) { return Dense::state({{sum}}, 0, 0); }
  THOPS_INLINE static State state_after_overflow(Partial shrunk) {
    return Dense::state_after_overflow(shrunk);
  }
  THOPS_INLINE static State merge(State a, State b) { return Dense::merge(a, b); }

  THOPS_INLINE Word finish(State total, Anchor, uint32_t size, SliceOffsets, Word initial) const {
    const bool is_mean = this->problem.kind == GroupFold::Mean;
    const bool includes = this->problem.includes_initial;
    double result = 0;
    Dense(is_mean && !includes).conclude(total, size, {}, [&](auto number) { result = number; });
    if (includes) result = initial + this->problem.alpha * result;
    return static_cast<Word>(includes && is_mean ? result / (size + 1.0) : result);
  }
};

// Sums and products, which wrap around.
template <class Word>
struct GroupInteger : GroupRule<Word> {
  using Anchor = typename GroupRule<Word>::Anchor;
  using Partial = uint64_t;
  using State = uint64_t;

  uint64_t sign;  // the bit, or 0
  uint64_t most;

  explicit GroupInteger(const GroupFoldProblem& problem)
      : GroupRule<Word>{problem},
        sign(is_unsigned(problem.rows.dtype)
                 ? 0
                 : uint64_t{1} << (8 * width_of(problem.rows.dtype) - 1)),
        most(problem.rows.dtype == DType::Bool ? 1 : UINT64_MAX) {}

  THOPS_INLINE Partial lift(Word word, Anchor, uint32_t) const {
    return sizeof(Word) == 8 ? word : (lesser(word, static_cast<Word>(most)) ^ sign) - sign;
  }
  THOPS_INLINE Partial padding() const { return multiplies(); }
  THOPS_INLINE Partial add(Partial a, Partial b) const { return multiplies() ? a * b : a + b; }
  THOPS_INLINE static State state(Partial total) { return total; }
  THOPS_INLINE State merge(State a, State b) const { return add(a, b); }

  THOPS_INLINE uint64_t finish(State total, Anchor, uint32_t, SliceOffsets, Word initial) const {
    const GroupFoldProblem& problem = this->problem;
    if (problem.includes_initial) total = add(lift(initial, {}, 0), total * problem.whole_alpha);
    return problem.result_dtype == DType::Bool ? total != 0 : total;
  }

 private:
  THOPS_INLINE bool multiplies() const { return this->problem.kind == GroupFold::Product; }
};

template <class Word>
struct GroupProduct : GroupRule<Word> {
  using Anchor = typename GroupRule<Word>::Anchor;
  using Partial = double;
  using State = double;

  THOPS_INLINE static Partial lift(Word word, Anchor, uint32_t) { return word; }
  THOPS_INLINE static Partial padding() { return 1; }
  THOPS_INLINE static Partial add(Partial a, Partial b) { return a * b; }
  THOPS_INLINE static State state(Partial product) { return product; }
  THOPS_INLINE static State merge(State a, State b) { return a * b; }

  THOPS_INLINE Word finish(State product, Anchor, uint32_t, SliceOffsets, Word initial) const {
    return static_cast<Word>(this->problem.includes_initial ? initial * product : product);
  }
};

// Writes the anchors, and no values.
struct GroupSpread : GroupRule<double> {
  using Partial = Spread::State;
  using State = Spread::State;
  static constexpr bool kHasValues = false;
  static constexpr bool kTakesInitial = false;

  THOPS_INLINE static Partial lift(double word, Anchor, uint32_t) {
    return Spread::term(word, 0.0, 0.0);
  }
  THOPS_INLINE static Partial padding() { return {}; }
  THOPS_INLINE static Partial add(Partial a, Partial b) { return Spread::add(a, b); }
  THOPS_INLINE static State state(Partial sums) { return sums; }
  THOPS_INLINE static State merge(State a, State b) { return Spread::add(a, b); }

  THOPS_INLINE double finish(State total, Anchor, uint32_t size, SliceOffsets at, double) const {
    Spread().conclude(total, size, {},
                      [&](AnchorOf<double> anchor) { problem.anchors[at.output] = anchor; });
    return 0;
  }
};

template <class Word>
struct GroupMoments : GroupRule<Word> {
  static constexpr bool kIsScaled = sizeof(Word) == 8;
  static constexpr bool kTakesInitial = false;
  using Dense = Moments<kIsScaled>;
  using Anchor = std::conditional_t<kIsScaled, AnchorOf<double>, double>;
  using Partial = typename Dense::State;
  using State = Partial;

  template <class First>
  THOPS_INLINE Anchor anchor(SliceOffsets at, First first) const {
    if constexpr (kIsScaled) {
      return this->problem.anchors[at.output];
    } else {
      return first();
    }
  }

  THOPS_INLINE static Partial lift(Word word, Anchor anchor, uint32_t) {
    return Dense::term(Dense::prepare(double{word}, in_full(anchor)), 0.0, 0.0);
  }
  THOPS_INLINE static Partial padding() { return {}; }
  THOPS_INLINE static Partial add(Partial a, Partial b) { return Dense::add(a, b); }
  THOPS_INLINE static State state(Partial sums) { return sums; }
  THOPS_INLINE static State merge(State a, State b) { return Dense::add(a, b); }

  THOPS_INLINE Word finish(State total, Anchor anchor, uint32_t size, SliceOffsets, Word) const {
    double result = 0;
    Dense(size, this->problem.correction, this->problem.kind == GroupFold::Deviation)
        .conclude(total, size, in_full(anchor), [&](double number) { result = number; });
    return static_cast<Word>(result);
  }

 private:
  THOPS_INLINE static AnchorOf<double> in_full(AnchorOf<double> anchor) { return anchor; }
  THOPS_INLINE static AnchorOf<double> in_full(double center) { return {1, center}; }
};

template <class Word>
struct GroupLogSumExp : GroupRule<Word> {
  using Dense = LogSumExp<Word>;
  using Anchor = typename GroupRule<Word>::Anchor;
  using Partial = typename Dense::State;
  using State = Partial;
  static constexpr bool kTakesInitial = false;

  THOPS_INLINE static Partial lift(Word word, Anchor, uint32_t) {
    return Dense::term(word, Word{}, Word{});
  }
  THOPS_INLINE static Partial padding() { return lift(Dense::kPadding, {}, 0); }
  THOPS_INLINE static Partial add(Partial a, Partial b) { return Dense::merge(a, b); }
  THOPS_INLINE static State state(Partial partial) { return partial; }
  THOPS_INLINE static State merge(State a, State b) { return Dense::merge(a, b); }

  THOPS_INLINE static Word finish(State total, Anchor, uint32_t, SliceOffsets, Word) {
    return Dense::result(total);
  }
};

template <class Word>
struct GroupExtremum : GroupRule<Word> {
  using Key = std::make_signed_t<Word>;
  using Anchor = typename GroupRule<Word>::Anchor;
  struct Pair {
    Key key;
    uint32_t row;
  };
  // A key of 32 bits lies above the complement of its row, so that one comparison decides.
  using Partial = std::conditional_t<sizeof(Word) == 4, int64_t, Pair>;
  using State = Partial;

  KeyCodec<Key> codec;
  int spare_bits;
  Word most;  // 1 for bool

  explicit GroupExtremum(const GroupFoldProblem& problem)
      : GroupRule<Word>{problem},
        codec(problem.rows.dtype),
        spare_bits(8 * (static_cast<int>(sizeof(Word)) - width_of(problem.rows.dtype))),
        most(problem.rows.dtype == DType::Bool ? 1 : ~Word{0}) {
    if (problem.kind == GroupFold::Min) codec.reverse();
  }

  THOPS_INLINE Partial lift(Word word, Anchor, uint32_t row) const {
    return joined(key_of(word), row);
  }
  THOPS_INLINE static Partial padding() { return joined(kMinKey<Key>, UINT32_MAX); }
  THOPS_INLINE static Partial add(Partial a, Partial b) {
    if constexpr (sizeof(Word) == 4) {
      return greater(a, b);
    } else {
      const bool stays = (b.key < a.key) | ((b.key == a.key) & (a.row < b.row));
      return {stays ? a.key : b.key, stays ? a.row : b.row};
    }
  }
  THOPS_INLINE static State state(Partial best) { return best; }
  THOPS_INLINE static State merge(State a, State b) { return add(a, b); }

  // An empty group gives NaN, or 0 for integers.
  THOPS_INLINE uint64_t finish(State state, Anchor, uint32_t size, SliceOffsets at,
                               Word initial) const {
    const GroupFoldProblem& problem = this->problem;
    const Pair best = parted(state);
    if (problem.positions != nullptr)
      problem.positions[at.output] = size == 0 ? -1 : int64_t{best.row};
    if (size == 0) return codec.float_sign != 0 ? kMaxKey<Key> >> spare_bits : 0;
    if (problem.includes_initial && key_of(initial) >= best.key) return lesser(initial, most);
    if (codec.float_sign == 0 || (best.key != codec.flip && best.key != kMaxKey<Key>))
      return static_cast<Word>(codec.decode(best.key)) >> spare_bits;
    const int64_t offset = at.input + best.row * problem.rows.row_stride;
    return spare_bits == 0 ? static_cast<const Word*>(problem.rows.data)[offset]
                           : static_cast<const uint16_t*>(problem.rows.data)[offset];
  }

 private:
  THOPS_INLINE Key key_of(Word word) const {
    if (sizeof(Word) == 4) word = lesser(word, most);
    return codec.encode(static_cast<Key>(word << spare_bits), /*nan_as=*/kMaxKey<Key>);
  }

  THOPS_INLINE static Partial joined(Key key, uint32_t row) {
    if constexpr (sizeof(Word) == 4) {
      return int64_t{key} << 32 | ~row;
    } else {
      return {key, row};
    }
  }

  THOPS_INLINE static Pair parted(Partial partial) {
    if constexpr (sizeof(Word) == 4) {
      return {static_cast<Key>(partial >> 32), ~static_cast<uint32_t>(partial)};
    } else {
      return partial;
    }
  }
};

template <class Float, class Unsigned, class Body>
void with_group_rule_for(const GroupFoldProblem& problem, Body body) {
  const GroupFold kind = problem.kind;
  if (kind >= GroupFold::Min) return body(GroupExtremum<Unsigned>(problem));
  if (!is_floating(problem.rows.dtype)) return body(GroupInteger<Unsigned>(problem));
  if (kind <= GroupFold::Mean) return body(GroupSum<Float>{{problem}});
  if (kind == GroupFold::Product) return body(GroupProduct<Float>{{problem}});
  if (kind == GroupFold::LogSumExp) return body(GroupLogSumExp<Float>{{problem}});
  if constexpr (sizeof(Float) == 8) {
    if (kind == GroupFold::Spread) return body(GroupSpread{{problem}});
  }
  body(GroupMoments<Float>{{problem}});
}

template <class Body>
void with_group_rule(const GroupFoldProblem& problem, Body body) {
  width_of(problem.rows.dtype) == 8 ? with_group_rule_for<double, uint64_t>(problem, body)
                                    : with_group_rule_for<float, uint32_t>(problem, body);
}

// Calls `body` with a value of the type in memory that a Word or a Result is converted from or to.
template <class Word, bool IsResult = false, class Body>
THOPS_INLINE void with_stored_type(DType dtype, Body body) {
  if constexpr (std::is_same_v<Word, float>) {
    if (dtype == DType::Float16) return body(Float16{});
    if (dtype == DType::BFloat16) return body(BFloat16{});
  } else if constexpr (std::is_same_v<Word, uint32_t>) {
    if (dtype <= DType::Int8) return body(uint8_t{});
    if (dtype <= DType::Int16 || dtype == DType::Float16 || dtype == DType::BFloat16)
      return body(uint16_t{});
    if constexpr (IsResult) {
      if (dtype == DType::Int64) return body(uint64_t{});
    }
  }
  body(Word{});
}

}  // namespace thops
