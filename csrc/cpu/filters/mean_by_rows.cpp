// The box filter of integers. Its sums are exact in any order, so running ones serve any window at
// one cost. It rounds as the general kernel does, since both round the exact mean.
#include "cpu/filters/passes.h"
#include "cpu/filters/strategies.h"
#include "cpu/primitives/narrow.h"
#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Up to this many taps, adding each costs less than sums from the start of the row do.
constexpr int kMostTapsAlongX = 12;
// Narrow lanes shift too slowly for those, so past this many taps wider ones take over.
constexpr int kMostTapsOfNarrowSums = 40;

struct MeanProblem {
  Stencil stencil;
  const void* input;
  void* output;
  DType dtype;  // of the input; that of a Cell for the sums of an earlier pass
  DType output_dtype;
  int64_t value;  // of a constant border
  int64_t count;  // to divide by, unless the output is of sums
};

// Divides 16-bit sums by keeping the high half of a product, and shifting that.
struct Reciprocal {
  uint16_t divisor;  // 2 or more
  int shift = ceil_log2(divisor) - 1;
  uint16_t factor = ceil_div(1 << (16 + shift), divisor);

  // True of every divisor up to 185.
  bool is_exact_for_bytes() const {
    const int unit = 1 << (16 + shift);
    return (factor * divisor - unit) * (255 * divisor + divisor / 2) < unit;
  }
};

// The high half of each product.
THOPS_INLINE Vector<uint16_t> multiply_high(Vector<uint16_t> numbers, uint16_t factor) {
#ifdef THOPS_WIDEST
  using Register = Vector<long long>;
  return Vector<uint16_t>(
      THOPS_WIDEST(mulhi_epu16)(Register(numbers), Register(broadcast(factor))));
#else
  const auto wide = __builtin_convertvector(numbers, Vector<uint32_t, 2 * kVectorBytes>);
  return __builtin_convertvector(wide * factor >> 16, Vector<uint16_t>);
#endif
}

// A vector of bytes from two of sums.
template <bool HasTies>
THOPS_INLINE Vector<uint8_t> rounded_means(const uint16_t* sums, Reciprocal by) {
  using Words = Vector<uint16_t>;
  const auto means_of = [=](Words sum) THOPS_INLINE_LAMBDA {
    const Words raised = sum + static_cast<uint16_t>(by.divisor / 2);
    const Words mean = multiply_high(raised, by.factor) >> by.shift;
    if constexpr (HasTies) return mean * by.divisor == raised ? mean & 0xfffe : mean;
    return mean;
  };
  return pack_bytes(means_of(load(sums)), means_of(load(sums + kLanes<uint16_t>)));
}

// Of sums whose mean has at most 16 bits. A float comes within one of it, and the remainder tells
// which way it missed.
THOPS_INLINE Vector<int32_t> rounded_means(Vector<uint32_t> sums, int32_t count) {
  using Ints = Vector<int32_t>;
  constexpr float kRounder = 0x1.8p23F;  // its last place is worth 1
  const Vector<float> estimate =
      __builtin_convertvector(Ints(sums), Vector<float>) * (1.0F / static_cast<float>(count));
  const Ints mean = Ints(estimate + kRounder) - Ints(broadcast(kRounder));
  const Ints twice_rest = Ints(sums - Vector<uint32_t>(mean) * count) * 2;
  // A tie moves an odd mean. Comparisons give -1.
  const Ints limit = count - (mean & 1);
  return mean - (twice_rest > limit) + (twice_rest < -limit);
}

// Each lane becomes the sum of the lanes up to it. Shuffles are cheap within 16 bytes, so each such
// part is summed by itself, and then takes the last sum of the parts before it.
template <class V>
THOPS_INLINE V sum_lanes_so_far(V vector) {
  constexpr int kCount = sizeof(V) / sizeof(vector[0]);
  constexpr int kPart = 16 / sizeof(vector[0]);
  unroll<ceil_log2(kCount)>([&](auto step) THOPS_INLINE_LAMBDA {
    constexpr auto kSourceOf = [](int lane) {
      constexpr int kReach = 1 << decltype(step)::value;
      if (kReach < kPart)
        return lane % kPart >= kReach ? kCount + lane - kReach : lane + kPart - kReach;
      return lane >= kReach ? kCount + ((lane - kReach) | (kPart - 1)) : lane;
    };
    vector += [&]<int... Lane>(std::integer_sequence<int, Lane...>) THOPS_INLINE_LAMBDA {
      return shuffle<kSourceOf(Lane)...>(V{}, vector);
    }
    (std::make_integer_sequence<int, kCount>{});
  });
  return vector;
}

// Sums are unsigned, where a running one may wrap around. That of a window has its sign at the top.
template <class Sum>
class MeanSteps {
  using V = Vector<Sum>;
  static constexpr int kWidth = kLanes<Sum>;

 public:
  using Cell = Sum;
  static constexpr int kSlack = 0;
  static constexpr DType kDType = sizeof(Sum) == 2   ? DType::UInt16
                                  : sizeof(Sum) == 4 ? DType::UInt32
                                                     : DType::UInt64;

  static SweepGrain grain(const MeanProblem&, int) { return {}; }
  static bool skips_x(const MeanProblem& problem) { return problem.stencil.axes[kX].window == 1; }

  static MeanProblem seen_through(MeanProblem problem, const PlaneView& view) {
    problem.stencil = view.stencil;
    return problem;
  }

  MeanSteps(const MeanProblem& problem, const SweepShape<Sum>& shape)
      : problem_(problem),
        reciprocal_{static_cast<uint16_t>(sizeof(Sum) == 2 ? problem.count : 2)},
        running_(1, shape.width) {}

  const MeanProblem& problem() const { return problem_; }

  void load_rows(RowSpan<Sum> rows, const Band& band, RowRun run) const {
    with_integer_type(problem_.dtype, [&]<class Element>(Element) {
      load_converted(rows.first, rows.pitch, problem_.stencil,
                     static_cast<const Element*>(problem_.input), band.image.input, band, run,
                     static_cast<Sum>(problem_.value),
                     [](const Element* source, int64_t count, Sum* target) THOPS_INLINE_LAMBDA {
                       if (count < kWidth) return load_few(source, count, target);
                       for_each_vector<Sum>(count, [=](int64_t i) THOPS_INLINE_LAMBDA {
                         store(target + i, widened(source + i));
                       });
                     });
    });
  }

  void along_x(RowSpan<Sum> rows, RowSpan<Sum> target, int count, const Band& band,
               Upcoming next) const {
    const int taps = problem_.stencil.axes[kX].window;
    const int width = band.width;
    const int64_t spacing = band.spacing;
    for (int row = 0; row < count; ++row) {
      Sum* const cells = rows[row];
      Sum* const sums = target[row];
      if (sizeof(Sum) > 2 && taps > kMostTapsAlongX && spacing == 1) {
        sum_earlier_cells(cells, band.cells);
        along_row<Sum>(row, width, next, [=](int64_t x) THOPS_INLINE_LAMBDA {
          store(sums + x, load(cells + x + taps) - load(cells + x));
        });
        continue;
      }
      for (int x = 0; x < width; x += 2 * kWidth) {
        next.fetch(row, x);
        V first = load(cells + x);
        V second = load(cells + x + kWidth);
        for (int tap = 1; tap < taps; ++tap) {
          first += load(cells + x + tap * spacing);
          second += load(cells + x + tap * spacing + kWidth);
        }
        store(sums + x, first);
        store(sums + x + kWidth, second);
      }
    }
  }

  // Between rows, the running sums hold all of the next window but its last row.
  void along_y(const Sum* const* window, int64_t done, RowSpan<Sum> target, int count,
               const Band& band, Upcoming next) const {
    const int last = problem_.stencil.axes[kY].window - 1;
    const int width = band.width;
    Sum* const running = running_[0];
    for (int x = 0; x < width && done == 0; x += kWidth) {
      V sum{};
      for (int tap = 0; tap < last; ++tap) sum += load(window[tap] + x);
      store(running + x, sum);
    }
    for (int row = 0; row < count; ++row) {
      const Sum* const oldest = window[row];
      const Sum* const newest = window[row + last];
      Sum* const sums = target[row];
      along_row<Sum>(row, width, next, [=](int64_t x) THOPS_INLINE_LAMBDA {
        const V sum = load(running + x) + load(newest + x);
        store(sums + x, sum);
        store(running + x, sum - load(oldest + x));
      });
    }
  }

  RowSpan<Sum> output_rows(const Band&, int64_t, int) const { return {}; }

  void store_rows(const Band& band, int64_t y, RowSpan<Sum> rows, int count) const {
    const int64_t offset = band.output_row(problem_.stencil, y);
    const int64_t stride = problem_.stencil.axes[kY].output_stride;
    with_integer_type(problem_.output_dtype, [&]<class Element>(Element) {
      Element* const target = static_cast<Element*>(problem_.output) + offset;
      for (int row = 0; row < count; ++row) finish(rows[row], band.width, target + row * stride);
    });
  }

 private:
  // Only those that a Sum is chosen for, and that of the sums themselves.
  template <class Body>
  THOPS_INLINE static void with_integer_type(DType dtype, Body body) {
    if (dtype == kDType) return body(Sum{});
    if constexpr (sizeof(Sum) > 2) {
      if (dtype == DType::Int8) return body(int8_t{});
      if (dtype == DType::Int16) return body(int16_t{});
      if (dtype == DType::UInt16) return body(uint16_t{});
    }
    if constexpr (sizeof(Sum) > 4) {
      if (dtype == DType::Int32) return body(int32_t{});
      if (dtype == DType::UInt32) return body(uint32_t{});
    }
    body(uint8_t{});
  }

  template <class Element>
  THOPS_INLINE static V widened(const Element* source) {
    if constexpr (sizeof(Sum) == 4 && sizeof(Element) < 4) {
      return V(load_widened<int32_t>(source));
    } else if constexpr (sizeof(Sum) == 2 && sizeof(Element) == 1) {
      return V(load_widened<int16_t>(reinterpret_cast<const int8_t*>(source))) & UINT8_MAX;
    } else {
      return __builtin_convertvector(load<Element, kWidth * sizeof(Element)>(source), V);
    }
  }

  template <class Element>
  THOPS_INLINE static void load_few(const Element* source, int64_t count, Sum* target) {
#ifdef __AVX512F__
    alignas(kVectorBytes) Element padded[kLanes<Element>];
    store(padded, load_first(source, count));
    store_first(target, widened(padded), count);
#else
    std::copy_n(source, count, target);
#endif
  }

  // Each cell, and the one after the last, becomes the sum of those before it.
  THOPS_INLINE static void sum_earlier_cells(Sum* cells, int count) {
    V before{};
    for (int x = 0; x <= count; x += kWidth) {
      const V own = load(cells + x);
      const V through = sum_lanes_so_far(own);
      store(cells + x, before + through - own);
      before += broadcast<Sum>(through[kWidth - 1]);
    }
  }

  template <class Element>
  THOPS_INLINE void finish(const Sum* sums, int width, Element* target) const {
    const int64_t count = problem_.count;
    if constexpr (std::is_same_v<Element, Sum>) {
      if (width < kWidth) return void(std::copy_n(sums, width, target));
      for_each_vector<Sum>(
          width, [=](int64_t i) THOPS_INLINE_LAMBDA { store(target + i, load(sums + i)); });
    } else if constexpr (sizeof(Sum) == 2) {
      const auto divide = [=, by = reciprocal_](auto has_ties) THOPS_INLINE_LAMBDA {
        if (width < kVectorBytes)
          return store_first(target, rounded_means<has_ties>(sums, by), width);
        for_each_vector<uint8_t>(width, [=](int64_t i) THOPS_INLINE_LAMBDA {
          store(target + i, rounded_means<has_ties>(sums + i, by));
        });
      };
      count % 2 == 0 ? divide(std::true_type()) : divide(std::false_type());
    } else if constexpr (sizeof(Sum) == 4) {
      const auto means_from = [=](int64_t i) THOPS_INLINE_LAMBDA {
        return rounded_means(load(sums + i), static_cast<int32_t>(count));
      };
      if (width < kWidth) {
        const Vector<int32_t> means = means_from(0);
        for (int i = 0; i < width; ++i) target[i] = static_cast<Element>(means[i]);
        return;
      }
      for_each_vector<Sum>(
          width, [=](int64_t i) THOPS_INLINE_LAMBDA { store_low_bits(target + i, means_from(i)); });
    } else {
      for (int i = 0; i < width; ++i) {
        target[i] = to_element<Element>(static_cast<double>(static_cast<int64_t>(sums[i])) /
                                        static_cast<double>(count));
      }
    }
  }

  MeanProblem problem_;
  Reciprocal reciprocal_;
  Rows<Sum> running_;
};

template <class Sum>
bool filter_mean(const MeanProblem& problem) {
  using Steps = MeanSteps<Sum>;
  constexpr int64_t kCost = 2 * sizeof(Sum);
  const Stencil& stencil = problem.stencil;
  if (stencil.axes[kZ].window == 1) return run_pass_if_it_fits<Steps>(problem, kCost);
  MeanProblem along_z = problem;
  MeanProblem in_planes = problem;
  along_z.stencil = stencil.pass(1U << kZ, true);
  in_planes.stencil = stencil.pass(1U << kY | 1U << kX, false);
  in_planes.dtype = along_z.output_dtype = Steps::kDType;
  in_planes.value *= stencil.axes[kZ].window;
  return run_in_slabs<Steps>(stencil, along_z, in_planes, kCost);
}

}  // namespace

bool mean_by_rows(const LinearProblem& problem) {
  const int64_t count = problem.stencil.window_count();
  if (!is_mean_of_integers(problem)) return false;
  const double value = problem.stencil.border == Border::Constant ? problem.value : 0;
  const MeanProblem mean{problem.stencil,
                         problem.input,
                         problem.output,
                         problem.dtype,
                         problem.dtype,
                         static_cast<int64_t>(value),
                         count};
  if (problem.dtype == DType::UInt8 && count >= 2 && count <= 256 &&
      problem.stencil.axes[kX].window <= kMostTapsOfNarrowSums &&
      Reciprocal{static_cast<uint16_t>(count)}.is_exact_for_bytes()) {
    return filter_mean<uint16_t>(mean);
  }
  const int bits = 8 * width_of(problem.dtype);
  return bits + ceil_log2(count) <= 31 ? filter_mean<uint32_t>(mean) : filter_mean<uint64_t>(mean);
}

}  // namespace thops::cpu::THOPS_ISA
