#pragma once

#include "core/filters/footprint_pixels.h"

namespace thops {

// Its footprint always has runs. Of its rule, only the count and `ignores_nan` hold.
struct ModeFilterProblem : RankProblem {};

// Goes through a window once for each of its values, from the smallest, until those that are left
// cannot win. A window of labels has few. `V` is `T`, or a vector with a window in each lane.
template <class V, class T>
class ModeSearch {
 public:
  V mode;

  // `largest` is the key that a NaN has.
  THOPS_INLINE void reset(T largest) {
    top_ = value_ = V{} + largest;
    next_ = V{} + kMinKey<T>;
  }

  // The first pass finds the smallest key, and whether there is another.
  THOPS_INLINE void survey(V key) {
    value_ = lesser(value_, key);
    next_ = greater(next_, key);
  }

  THOPS_INLINE void end_survey(T present) {
    mode = value_;
    left_ = value_ == next_ ? V{} : V{} + present;
    most_ = count_ = V{};
    next_ = top_;
  }

  // Is positive where another pass is needed. One more does no harm elsewhere.
  THOPS_INLINE V undecided() const { return left_ - most_; }

  THOPS_INLINE void count(V key) {
    count_ = key == value_ ? count_ + 1 : count_;
    next_ = key > value_ ? lesser(next_, key) : next_;
  }

  THOPS_INLINE void end_count(bool ignores_nan) {
    const V votes = value_ == top_ && ignores_nan ? V{} : lesser(count_, left_);
    mode = votes > most_ ? value_ : mode;
    most_ = greater(most_, votes);
    left_ = greater<V>(left_ - count_, V{});
    value_ = next_;
    count_ = V{};
    next_ = top_;
  }

 private:
  V top_;
  V value_;
  V next_;
  V count_;
  V most_;
  V left_;  // the elements of values that are not counted yet
};

// `LaneType` is at least as wide as `Key`.
template <class Key, class LaneType>
struct ModeByPasses : FootprintKeys<Key> {
  using Lane = LaneType;

  WindowCodec<Lane> wide_codec;
  int most_passes;
  int* gave_up;  // is set if a window needs more. It may be null if none can

  ModeByPasses(const RankProblem& problem, int most_passes, int* gave_up)
      : FootprintKeys<Key>(problem),
        wide_codec(problem, false),
        most_passes(most_passes),
        gave_up(gave_up) {}

  THOPS_INLINE void operator()(const Pixel& pixel) const {
    using Wide = WideKey<Key>;
    const Wide mode =
        find<Wide, Wide>(this->codec.constant(), kMaxKey<Key>,
                         [&](auto visit) THOPS_INLINE_LAMBDA { this->for_each_key(pixel, visit); });
    this->write_result(pixel, static_cast<Key>(mode));
  }

  THOPS_INLINE bool has_interior() const {
    return this->stencil.axes[kX].stride == 1 && this->rule.count <= kMaxKey<Lane>;
  }

  template <class V>
  THOPS_INLINE void interior(const Pixel& pixel) const {
    constexpr int kShift = 8 * (sizeof(Lane) - sizeof(Key));
    const Key* centre = static_cast<const Key*>(this->input) + input_offset(this->stencil, pixel);
    const WindowCodec<Lane> codec = wide_codec;
    const auto for_each_element = [&](auto visit) THOPS_INLINE_LAMBDA {
      for_each_inner_tap(this->stencil, this->footprint,
                         [&](int64_t offset, int, int64_t) THOPS_INLINE_LAMBDA {
                           V bits = load_widened<V, Lane>(centre + offset);
                           if constexpr (sizeof(Key) == 1) bits = codec.canonical(bits);
                           visit(bits, codec.encode(V(bits << kShift)));
                         });
    };
    const V modes = find<V, Lane>(0, kMaxKey<Lane>, [&](auto visit) THOPS_INLINE_LAMBDA {
      for_each_element([&](V, V key) THOPS_INLINE_LAMBDA { visit(key); });
    });
    V results = codec.decode(modes) >> kShift;
    // These have still to meet their first element.
    V is_open = modes == 0 || modes == kMaxKey<Lane> ? V{} + 1 : V{};
    if (codec.is_floating() && has_positive<V, Lane>(is_open)) {
      for_each_element([&](V bits, V key) THOPS_INLINE_LAMBDA {
        results = key == modes && is_open != 0 ? bits : results;
        is_open = key == modes ? V{} : is_open;
      });
    }
    store_lanes<Lane>(&this->result_of(pixel), results);
  }

  // Whether to stop before this pass, because it is one too many here or elsewhere. Windows of
  // labels seldom come far enough to ask.
  THOPS_INLINE bool gives_up_at(int pass) const {
    if (pass == most_passes) give_up();
    return pass == most_passes || (pass == 3 && has_given_up());
  }

 private:
  template <class V, class T, class ForEachKey>
  THOPS_INLINE V find(T if_empty, T largest, ForEachKey for_each_key) const {
    ModeSearch<V, T> search;
    search.reset(largest);
    T present = 0;
    for_each_key([&](V key) THOPS_INLINE_LAMBDA { search.survey(key), ++present; });
    if (present == 0) return V{} + if_empty;
    search.end_survey(present);
    for (int pass = 0; has_positive<V, T>(search.undecided()) && !gives_up_at(pass); ++pass) {
      for_each_key([&](V key) THOPS_INLINE_LAMBDA { search.count(key); });
      search.end_count(this->rule.ignores_nan);
    }
    return search.mode;
  }

  template <class V, class T>
  THOPS_INLINE static bool has_positive(V values) {
    T lanes[kLanesOf<V, T>];
    memcpy(lanes, &values, sizeof lanes);
    T most = 0;
    for (const T lane : lanes) most = greater(most, lane);
    return most > 0;
  }

  THOPS_INLINE bool has_given_up() const {
    if (gave_up == nullptr) return false;
#ifdef __CUDA_ARCH__
    return *static_cast<volatile int*>(gave_up) != 0;
#else
    return __atomic_load_n(gave_up, __ATOMIC_RELAXED) != 0;
#endif
  }

  THOPS_INLINE void give_up() const {
#ifdef __CUDA_ARCH__
    *gave_up = 1;
#else
    __atomic_store_n(gave_up, 1, __ATOMIC_RELAXED);
#endif
  }
};

}  // namespace thops
