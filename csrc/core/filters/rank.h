#pragma once

#include <cstdint>
#include <type_traits>

#include "core/filters/footprint.h"
#include "core/filters/stencil.h"
#include "core/filters/window_rank.h"
#include "core/primitives/ordered_key.h"

// Filters that choose an element of each window. They work on keys, which forget the sign of a zero
// and the payload of a NaN. Those elements are called lossy. A kernel that reads one sets the
// call's `needs_restoring` flag, and a last pass then restores the bits.
namespace thops {

struct RankProblem {
  Stencil stencil;
  const void* input;
  void* output;
  DType dtype;
  int64_t value_bits;  // of a constant border, as an element
  WindowRank rule;
  Footprint footprint{};  // with no runs, the whole window
  // What lies outside the image is left out. The stencil's border is then the constant, which is
  // also the result of an empty window, and the footprint has runs.
  bool ignores_border = false;
};

// NaN has the largest key in either direction, so that it wins every maximum.
template <class Key>
class WindowCodec {
 public:
  WindowCodec(const RankProblem& problem, bool is_reversed)
      : codec_(problem.dtype), shift_(8 * (sizeof(Key) - width_of(problem.dtype))) {
    if (is_reversed) codec_.reverse();
    const auto bits = static_cast<Key>(static_cast<uint64_t>(problem.value_bits) << shift_);
    constant_ = encode(bits);
    constant_is_lossy_ =
        problem.stencil.border == Border::Constant && is_floating() && is_lossy(bits);
  }

  THOPS_INLINE Key constant() const { return constant_; }
  THOPS_INLINE bool constant_is_lossy() const { return constant_is_lossy_; }
  THOPS_INLINE bool is_floating() const { return codec_.float_sign != 0; }
  THOPS_INLINE bool is_bool() const { return codec_.truth_bits != 0; }
  THOPS_INLINE int unused_bits() const { return shift_; }
  THOPS_INLINE bool is_nan(Key key) const { return is_floating() && key == kMaxKey<Key>; }

  template <class Bits>
  THOPS_INLINE Bits canonical(Bits byte) const {
    return codec_.canonical(byte);
  }

  // Both encodes and decodes an integer.
  template <class Bits>
  THOPS_INLINE Bits flip_only(Bits bits) const {
    return bits ^ codec_.flip;
  }

  // `Bits` is Key or a vector of it, with the element's bits at the top.
  template <class Bits>
  THOPS_INLINE Bits encode(Bits bits) const {
    return sizeof(Key) == 1 || is_floating() ? codec_.encode(bits, kMaxKey<Key>) : flip_only(bits);
  }

  template <class Bits>
  THOPS_INLINE Bits decode(Bits key) const {
    const Bits number = flip_only(key);
    if (!is_floating()) return number;
    const Bits negative = kMinKey<Key> - lesser(number, Bits{});
    return key == kMaxKey<Key> ? key : (number < 0 ? negative : number);
  }

  // For a float, whether it is -0 or NaN.
  template <class Bits>
  THOPS_INLINE auto is_lossy(Bits bits) const {
    return (bits == kMinKey<Key>) | ((bits & kMaxKey<Key>) > codec_.infinity);
  }

  // `Element` is the signed integer as wide as the dtype. Sets `has_read_lossy` for -0 and NaN.
  template <class Element>
  THOPS_INLINE Key key_of(Element element, bool& has_read_lossy) const {
    if constexpr (sizeof(Element) == 1) element = canonical(element);
    const auto bits = static_cast<Key>(static_cast<Key>(element) << kShift<Element>);
    if (sizeof(Element) > 1 && is_floating()) has_read_lossy |= is_lossy(bits);
    return encode(bits);
  }

  template <class Element>
  THOPS_INLINE Element element_of(Key key) const {
    return static_cast<Element>(decode(key) >> kShift<Element>);
  }

  // `offset` may be kNoSource.
  template <class Element>
  THOPS_INLINE Key read(const Element* image, int64_t offset, bool& has_read_lossy) const {
    return offset == kNoSource ? constant_ : key_of(image[offset], has_read_lossy);
  }

 private:
  template <class Element>
  static constexpr int kShift = 8 * (sizeof(Key) - sizeof(Element));

  KeyCodec<Key> codec_;
  int shift_;
  Key constant_;
  bool constant_is_lossy_;
};

// A problem with the codec of its own width, for the functors that visit one pixel at a time.
template <class Key>
struct KeyedProblem : RankProblem {
  WindowCodec<Key> codec;

  explicit KeyedProblem(const RankProblem& problem) : RankProblem(problem), codec(problem, false) {}

  THOPS_INLINE const Key* image_of(const Pixel& pixel) const {
    return static_cast<const Key*>(input) + pixel.image.input;
  }

  THOPS_INLINE Key& result_of(const Pixel& pixel) const {
    return static_cast<Key*>(output)[pixel.output];
  }

  // Finds the first position of the window that holds `key`. False if that is the constant.
  THOPS_INLINE bool find_first(const Pixel& pixel, Key key, int64_t (&source)[kAxes]) const {
    const auto range = [&](int a) THOPS_INLINE_LAMBDA {
      return without_repeats(stencil.border, stencil.axes[a].size,
                             stencil.axes[a].window_at(pixel.at[a]));
    };
    const Range planes = range(kZ);
    const Range rows = range(kY);
    const Range columns = range(kX);
    bool ignored = false;
    for (int64_t z = planes.begin; z < planes.end; ++z) {
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        const int64_t row = stencil.row_offset(z, y);
        for (int64_t x = columns.begin; x < columns.end; ++x) {
          const int64_t offset = stencil.offset_in_row(row, x);
          if (codec.read(image_of(pixel), offset, ignored) != key) continue;
          source[kZ] = stencil.source(kZ, z);
          source[kY] = stencil.source(kY, y);
          source[kX] = stencil.source(kX, x);
          return offset != kNoSource;
        }
      }
    }
    return false;
  }
};

// Gives a result of zero or NaN the bits of the first such element of its window.
template <class Key>
struct RestoreBits : KeyedProblem<Key> {
  using KeyedProblem<Key>::KeyedProblem;

  THOPS_INLINE void operator()(const Pixel& pixel) const {
    Key& result = this->result_of(pixel);
    const Key key = this->codec.encode(result);
    if (key != 0 && key != kMaxKey<Key>) return;
    int64_t at[kAxes];
    const Stencil& stencil = this->stencil;
    result = this->find_first(pixel, key, at)
                 ? this->image_of(
                       pixel)[stencil.offset_in_row(stencil.row_offset(at[kZ], at[kY]), at[kX])]
                 : static_cast<Key>(this->value_bits);
  }
};

// The key that the rule wants, by bisection. for_each_key(visit) calls visit(key, its copies) for
// the elements of the window. With none, the result is the constant.
template <class Key, class ForEachKey>
THOPS_INLINE Key bisect_window(const WindowCodec<Key>& codec, const WindowRank& rule,
                               ForEachKey for_each_key) {
  Key low = kMaxKey<Key>;
  Key high = kMinKey<Key>;
  int64_t present = 0;
  int64_t numbers = 0;
  for_each_key([&](Key key, int64_t times) THOPS_INLINE_LAMBDA {
    low = lesser(low, key);
    high = greater(high, key);
    present += times;
    numbers += codec.is_nan(key) ? 0 : times;
  });
  if (present == 0) return codec.constant();
  if (rule.gives_nan_among(present, numbers)) return high;
  const int64_t rank = rule.rank_among<int64_t>(numbers);
  while (low < high) {
    const auto middle = static_cast<Key>((low & high) + ((low ^ high) >> 1));
    // The ends move to keys that occur, which skips the empty stretches between them.
    Key below = low;
    Key above = high;
    int64_t up_to_middle = 0;
    for_each_key([&](Key key, int64_t times) THOPS_INLINE_LAMBDA {
      up_to_middle += key <= middle ? times : 0;
      below = key <= middle ? greater(below, key) : below;
      above = key <= middle ? above : lesser(above, key);
    });
    if (up_to_middle > rank) {
      high = below;
    } else {
      low = above;
    }
  }
  return low;
}

// Any window, with no scratch memory. One that is longer than the image visits each source once,
// and counts its copies.
template <class Key>
struct BisectPixel : KeyedProblem<Key> {
  using KeyedProblem<Key>::KeyedProblem;

  THOPS_INLINE void operator()(const Pixel& pixel) const {
    const Key key = bisect_window(this->codec, this->rule, [&](auto visit) THOPS_INLINE_LAMBDA {
      for_each_key(pixel, visit);
    });
    this->result_of(pixel) = this->codec.decode(key);
  }

 private:
  template <class Visit>
  THOPS_INLINE void for_each_source(const Pixel& pixel, int a, Visit visit) const {
    const Stencil& stencil = this->stencil;
    const Axis& axis = stencil.axes[a];
    const Range window = axis.window_at(pixel.at[a]);
    const bool is_long = axis.window > axis.size;
    for (int64_t i = 0; i < lesser<int64_t>(axis.window, axis.size); ++i) {
      const int64_t source = is_long ? i : stencil.source(a, window.begin + i);
      const int64_t times = is_long ? Copies(stencil.border, axis.size, i, window).count() : 1;
      if (source != kNoSource && times > 0) visit(source * axis.stride, times);
    }
  }

  template <class Visit>
  THOPS_INLINE void for_each_key(const Pixel& pixel, Visit visit) const {
    const Key* image = this->image_of(pixel);
    int64_t constants = this->rule.count;
    for_each_source(pixel, kZ, [&](int64_t plane, int64_t planes) THOPS_INLINE_LAMBDA {
      for_each_source(pixel, kY, [&](int64_t row, int64_t rows) THOPS_INLINE_LAMBDA {
        for_each_source(pixel, kX, [&](int64_t column, int64_t columns) THOPS_INLINE_LAMBDA {
          constants -= planes * rows * columns;
          visit(this->codec.encode(image[plane + row + column]), planes * rows * columns);
        });
      });
    });
    if (constants > 0) visit(this->codec.constant(), constants);
  }
};

// A longer window sees nothing new, which matters to a minimum or a maximum alone.
inline Stencil with_windows_clipped(Stencil stencil) {
  for (Axis& axis : stencil.axes) {
    // A window that reaches to one side alone may see every source only after a whole period.
    const bool is_balanced = lesser(axis.before, axis.after()) >= axis.size - 1;
    const int64_t limit = is_balanced || !is_periodic(stencil.border) ? axis.size : 2 * axis.size;
    const int64_t after = lesser<int64_t>(axis.after(), limit);
    axis.before = static_cast<int>(lesser<int64_t>(axis.before, limit));
    axis.window = static_cast<int>(axis.before + after + 1);
  }
  return stencil;
}

// Calls run(part) for the other axes together, and then for each of `long_axes`. A pass along z
// alone comes as one along y. Passes alternate between the output and one image from `allocate`.
template <class Run, class Allocate>
void run_extremum_passes(const RankProblem& problem, AxisSet long_axes, Run run,
                         Allocate allocate) {
  AxisSet passes[kAxes + 1];
  int count = 0;
  const AxisSet short_axes = ~long_axes & 7U;
  if (long_axes == 0 || problem.stencil.pass(short_axes, true).window_count() > 1)
    passes[count++] = short_axes;
  for (int a = 0; a < kAxes; ++a) {
    if (contains(long_axes, a)) passes[count++] = 1U << a;
  }
  void* spare = count > 1 ? allocate(problem.stencil.pixels() * width_of(problem.dtype)) : nullptr;
  RankProblem part = problem;
  for (int i = 0; i < count; ++i) {
    part.stencil = problem.stencil.pass(passes[i], i == 0);
    part.output = (count - i) % 2 == 1 ? problem.output : spare;
    Axis(&axes)[kAxes] = part.stencil.axes;
    if (passes[i] == 1U << kZ) std::swap(axes[kZ], axes[kY]);
    run(part);
    part.input = part.output;
  }
}

}  // namespace thops
