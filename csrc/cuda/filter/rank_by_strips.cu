// Minimum, maximum and the 3 x 3 median.
#include "core/filter/rank_network.h"
#include "cuda/filter/key_tile.cuh"
#include "cuda/filter/strategies.h"
#include "cuda/filter/strips.cuh"

namespace thops::cuda {
namespace {

constexpr int kBlockRows = 4;
constexpr int kThreads = kWarpSize * kBlockRows;

template <class Element>
struct KeyFilter {
  const WindowCodec<int32_t>& codec;
  int32_t constant = codec.constant();
  bool is_lossy = codec.constant_is_lossy();

  // A neighbour's pixel is the neighbour's to report.
  __device__ int32_t convert(Element element, bool is_own) {
    bool ignored = false;
    return codec.key_of(element, is_own ? is_lossy : ignored);
  }

  template <class KeyAt>
  __device__ Quad<Element> elements(KeyAt key_at) const {
    Quad<Element> quad;
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.at[i] = codec.element_of<Element>(key_at(i));
    return quad;
  }
};

template <int Count, class KeyAt>
__device__ __forceinline__ int32_t largest(KeyAt key_at) {
  int32_t most = key_at(0);
#pragma unroll
  for (int i = 1; i < Count; ++i) most = greater(most, key_at(i));
  return most;
}

template <class Element, int Side>
struct MaximumFilter : KeyFilter<Element> {
  using Row = Quad<int32_t>;

  __device__ Row sweep(const int32_t (&keys)[Side + 3]) const {
    Row row;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {  // two windows differ only at their ends
      const int32_t shared = largest<Side - 1>([&](int tap) { return keys[i + 1 + tap]; });
      row.at[i] = greater(keys[i], shared);
      row.at[i + 1] = greater(shared, keys[i + Side]);
    }
    return row;
  }

  template <class Rows>
  __device__ Quad<Element> finish(Rows row) const {
    return this->elements(
        [&](int i) { return largest<Side>([&](int tap) { return row(tap).at[i]; }); });
  }
};

template <class Element>
struct MedianFilter : KeyFilter<Element> {
  struct Row {
    int32_t keys[6];
  };

  __device__ Row sweep(const int32_t (&keys)[6]) const {
    return {keys[0], keys[1], keys[2], keys[3], keys[4], keys[5]};
  }

  template <class Rows>
  __device__ Quad<Element> finish(Rows row) const {
    return this->elements([&](int i) {
      const auto key_at = [&](int wire) { return row(wire / 3).keys[i + wire % 3]; };
      int32_t wires[9];
#pragma unroll
      for (int wire = 0; wire < 9; ++wire) wires[wire] = key_at(wire);
      const int32_t most =
          largest<3>([&](int r) { return largest<3>([&](int c) { return key_at(3 * r + c); }); });
      return sizeof(Element) > 1 && this->codec.is_nan(most) ? most : middle_wire(wires);
    });
  }
};

template <class Element, int Side, class Filter>
__global__ void __launch_bounds__(kThreads, 4)
    select_in_strips(const __grid_constant__ KeyImages<int32_t> images,
                     const __grid_constant__ Strips strips) {
  Filter filter{{images.codec}};
  const auto reader_of = [&](int64_t plane) {
    return GlobalReader<Element>{static_cast<const Element*>(images.input) + plane};
  };
  filter_strip<Side>(images.stencil, strips, reader_of, static_cast<Element*>(images.output),
                     filter);
  if (filter.is_lossy) *images.met_lossy = 1;
}

// `kernel_for(element)` picks the kernel.
template <class KernelFor>
void launch_strips(Context& context, const RankProblem& problem, bool is_reversed, int* met_lossy,
                   KernelFor kernel_for) {
  // Whole turns of the ring; small images need more threads.
  const int side = problem.stencil.axes[kX].window;
  const int rows = round_up(problem.stencil.pixels() < 1 << 22 ? 8 : 20, side) - (side - 1);
  const Strips strips(problem.stencil, kWarpSize, kBlockRows, rows);
  const int width = width_of(problem.dtype);
  launch(context,
         width == 1 ? kernel_for(int8_t{})
                    : (width == 2 ? kernel_for(int16_t{}) : kernel_for(int32_t{})),
         {strips.blocks, kThreads}, KeyImages<int32_t>(problem, is_reversed, met_lossy), strips);
}

}  // namespace

bool extremum_by_strips(Context& context, const RankProblem& problem, bool is_minimum,
                        int* met_lossy) {
  const int side = strip_window(problem.stencil, problem.input, width_of(problem.dtype));
  if (side == 0) return false;
  with_strip_window(side, [&](auto known) {
    launch_strips(context, problem, is_minimum, met_lossy, [](auto element) {
      using Element = decltype(element);
      constexpr int kSide = decltype(known)::value;
      return select_in_strips<Element, kSide, MaximumFilter<Element, kSide>>;
    });
  });
  return true;
}

bool median_by_strips(Context& context, const RankProblem& problem, int* met_lossy) {
  const int side = strip_window(problem.stencil, problem.input, width_of(problem.dtype));
  if (side != 3 || problem.rule.ignores_nan || problem.rule.full_rank() != 4) return false;
  launch_strips(context, problem, false, met_lossy, [](auto element) {
    return select_in_strips<decltype(element), 3, MedianFilter<decltype(element)>>;
  });
  return true;
}

}  // namespace thops::cuda
