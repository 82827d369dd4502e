// Minimum, maximum and the 3 x 3 median.
#include "core/filters/rank_network.h"
#include "cuda/filters/key_tile.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/filters/strips.cuh"

namespace thops::cuda {
namespace {

constexpr int kBlockRows = 4;
constexpr int kThreads = kWarpSize * kBlockRows;

// Floats need no keys here, as the GPU has a minimum and a maximum that let NaN win.
struct Number {
  float value;
};

#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ Number lesser(Number a, Number b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a.value) : "f"(b.value));
  return a;
}

__device__ __forceinline__ Number greater(Number a, Number b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a.value) : "f"(b.value));
  return a;
}
#else
__device__ __forceinline__ Number lesser(Number a, Number b) {
  return isnan(a.value) || a.value < b.value ? a : b;
}

__device__ __forceinline__ Number greater(Number a, Number b) {
  return isnan(a.value) || a.value > b.value ? a : b;
}
#endif

using thops::greater;

// Turns elements into values to compare, reversed for a minimum, and back.
template <class Element>
struct Values {
  static constexpr bool kIsInteger = std::is_integral_v<Element>;
  using Value = std::conditional_t<kIsInteger, int32_t, Number>;

  int32_t flip;          // the bits that reverse an integer, or the sign of a float
  int32_t largest_byte;  // 1 for a bool, whose true bytes all order above its false one
  Value constant;
  bool is_lossy;

  __device__ Values(const WindowCodec<int32_t>& codec, Element border, bool is_reversed)
      : flip(is_reversed ? -1 : (kIsInteger ? 0 : 1)),
        largest_byte(codec.canonical(255)),
        constant(convert(border, false)),
        is_lossy(codec.constant_is_lossy()) {}

  // A neighbour's pixel is the neighbour's to report.
  __device__ Value convert(Element element, bool is_own) {
    if constexpr (kIsInteger) {
      return element ^ flip;
    } else {
      const auto number = thops::convert<float>(element);
      if (is_own) is_lossy |= isnan(number) | (__float_as_int(number) == kMinKey<int32_t>);
      return {number * static_cast<float>(flip)};
    }
  }

  template <class ValueAt>
  __device__ Quad<Element> elements(ValueAt value_at) const {
    Quad<Element> quad;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kIsInteger && sizeof(Element) > 1) quad.at[i] = value_at(i) ^ flip;
      if constexpr (sizeof(Element) == 1) quad.at[i] = min(value_at(i) ^ flip, largest_byte);
      if constexpr (!kIsInteger)
        quad.at[i] = thops::convert<Element>(value_at(i).value * static_cast<float>(flip));
    }
    return quad;
  }
};

template <int Count, class ValueAt>
__device__ __forceinline__ auto largest(ValueAt value_at) {
  auto most = value_at(0);
#pragma unroll
  for (int i = 1; i < Count; ++i) most = greater(most, value_at(i));
  return most;
}

template <class Element, int Side>
struct MaximumFilter : Values<Element> {
  using Value = typename Values<Element>::Value;
  using Row = Quad<Value>;
  static constexpr int kRowsInFlight = Side < 7 ? 3 : 4;

  __device__ Row sweep(const Value (&values)[Side + 3]) const {
    Row row;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {  // two windows differ only at their ends
      const Value shared = largest<Side - 1>([&](int tap) { return values[i + 1 + tap]; });
      row.at[i] = greater(values[i], shared);
      row.at[i + 1] = greater(shared, values[i + Side]);
    }
    return row;
  }

  template <class Rows>
  __device__ Quad<Element> finish(Rows row) const {
    return this->elements(
        [&](int i) { return largest<Side>([&](int tap) { return row(tap).at[i]; }); });
  }
};

// Every wire reaches the middle one, and so does a NaN.
template <class Element>
struct MedianFilter : Values<Element> {
  using Value = typename Values<Element>::Value;

  static constexpr int kRowsInFlight = 3;

  struct Row {
    Value at[6];
  };

  __device__ Row sweep(const Value (&at)[6]) const {
    return {at[0], at[1], at[2], at[3], at[4], at[5]};
  }

  template <class Rows>
  __device__ Quad<Element> finish(Rows row) const {
    return this->elements([&](int i) {
      Value wires[9];
#pragma unroll
      for (int wire = 0; wire < 9; ++wire) wires[wire] = row(wire / 3).at[i + wire % 3];
      return middle_wire(wires);
    });
  }
};

template <class Element, int Side, class Filter>
__global__ void __launch_bounds__(kThreads, Side < 7 ? 5 : 4)
    select_in_strips(const __grid_constant__ KeyImages<int32_t> images,
                     const __grid_constant__ Strips strips, Element border, bool is_reversed) {
  Filter filter{{images.codec, border, is_reversed}};
  const auto reader_of = [&](int64_t plane) {
    return GlobalReader<Element>{static_cast<const Element*>(images.input) + plane};
  };
  filter_strip<Side>(images.stencil, strips, reader_of, static_cast<Element*>(images.output),
                     filter);
  if (filter.is_lossy) *images.needs_restoring = 1;
}

// `kernel_for(element)` picks the kernel. False for the dtypes that images rarely have.
template <class KernelFor>
bool launch_strips(Context& context, const RankProblem& problem, bool is_reversed,
                   int* needs_restoring, KernelFor kernel_for) {
  // Whole turns of the ring; small images need more threads.
  const int side = problem.stencil.axes[kX].window;
  const int rows = round_up(problem.stencil.pixels() < 1 << 22 ? 8 : 15, side) - (side - 1);
  const Strips strips(problem.stencil, kWarpSize, kBlockRows, rows);
  const auto run = [&](auto border) {
    memcpy(&border, &problem.value_bits, sizeof border);
    launch(context, kernel_for(border), {strips.blocks, kThreads},
           KeyImages<int32_t>(problem, is_reversed, needs_restoring), strips, border, is_reversed);
    return true;
  };
  if (problem.dtype == DType::UInt8 || problem.dtype == DType::Bool) return run(uint8_t{});
  if (problem.dtype == DType::UInt16) return run(uint16_t{});
  if (problem.dtype == DType::Int16) return run(int16_t{});
  if (problem.dtype == DType::Float16) return run(Float16{});
  if (problem.dtype == DType::BFloat16) return run(BFloat16{});
  return problem.dtype == DType::Float32 && run(float{});
}

}  // namespace

bool extremum_by_strips(Context& context, const RankProblem& problem, bool is_minimum,
                        int* needs_restoring) {
  const int side = strip_window(problem.stencil, problem.input, width_of(problem.dtype));
  bool has_run = false;
  with_strip_window(side, [&](auto known) {
    has_run =
        side != 0 && launch_strips(context, problem, is_minimum, needs_restoring, [](auto element) {
          using Element = decltype(element);
          constexpr int kSide = decltype(known)::value;
          return select_in_strips<Element, kSide, MaximumFilter<Element, kSide>>;
        });
  });
  return has_run;
}

bool median_by_strips(Context& context, const RankProblem& problem, int* needs_restoring) {
  const int side = strip_window(problem.stencil, problem.input, width_of(problem.dtype));
  if (side != 3 || problem.rule.ignores_nan || problem.rule.full_rank() != 4) return false;
  return launch_strips(context, problem, false, needs_restoring, [](auto element) {
    return select_in_strips<decltype(element), 3, MedianFilter<decltype(element)>>;
  });
}

}  // namespace thops::cuda
