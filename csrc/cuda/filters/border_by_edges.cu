// FoldBorderPixel for borders that do not meet within the image, in 32-bit arithmetic. The copies
// of a pixel are then evenly spaced along each axis.
#include <bit>

#include "core/filters/linear_pixels.h"
#include "cuda/filters/strategies.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;

// The sets of for_each_edge, for one launch.
struct Edges {
  struct Set {
    Divisor counts[kAxes];
    int gap_starts[kAxes];
    int gaps[kAxes];
    uint32_t first_block;
    uint32_t pixels;
  } sets[kAxes];
};

struct NearCopies {
  int first;
  int step;
  int count;

  __device__ NearCopies(Border border, const Axis& axis, int source)
      : first(source), step(1), count(1) {
    const int size = static_cast<int>(axis.size);
    if (axis.window == 1) return;
    if (border == Border::Replicate) {
      if (source == 0) first = -axis.after();
      count += source == 0 ? axis.after() : (source == size - 1 ? axis.before : 0);
      return;
    }
    const bool is_low = 2 * source < size;
    const int repeats_edge = border == Border::Symmetric;
    const int other = border == Border::Circular
                          ? source + (is_low ? size : -size)
                          : (is_low ? -repeats_edge : 2 * size - 2 + repeats_edge) - source;
    if (other == source || other < -axis.after() || other >= size + axis.before) return;
    if (border == Border::Circular) first = min(source, other);
    step = source + other - 2 * first;
    count = 2;
  }
};

// The filters with a window along one axis, with a separable one along y and x, and all others.
enum class Window : uint8_t { Line, Plane, Any };

// Of the taps that lie in the image, for the window at a position outside it.
template <Window Kind, class Element, class Work>
__device__ __forceinline__ Work sum_inside(const LinearProblem& problem, const Element* image,
                                           const Work* const (&weights)[kAxes],
                                           const int (&at)[kAxes]) {
  const Axis(&axes)[kAxes] = problem.stencil.axes;
  int skipped[kAxes];
  int counts[kAxes];
  int strides[kAxes];
  int corner = 0;
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    const int first = at[a] - axes[a].before;
    skipped[a] = max(-first, 0);
    counts[a] = min(static_cast<int>(axes[a].size) - first, axes[a].window) - skipped[a];
    strides[a] = static_cast<int>(axes[a].stride);
    corner += max(first, 0) * strides[a];
  }
  const auto sample = [&](int offset) { return convert<Work>(image[corner + offset]); };
  Work total = -0.0;
  if constexpr (Kind == Window::Line) {
    const bool is_z = axes[kZ].window > 1;
    const bool is_y = axes[kY].window > 1;
    const int stride = is_z ? strides[kZ] : (is_y ? strides[kY] : strides[kX]);
    const Work* taps =
        (problem.is_dense || is_z ? weights[kZ] : (is_y ? weights[kY] : weights[kX])) +
        skipped[kZ] + skipped[kY] + skipped[kX];
#pragma unroll 8
    for (int i = 0; i < counts[kZ] * counts[kY] * counts[kX]; ++i) {
      const Work number = sample(i * stride);
      if (taps[i] != 0 || !problem.is_dense) total = fma(taps[i], number, total);
    }
  } else if (Kind == Window::Any && problem.is_dense) {
    for (int z = 0; z < counts[kZ]; ++z) {
      for (int x = 0; x < counts[kX]; ++x) {
        const Work* taps = weights[0] +
                           ((skipped[kZ] + z) * axes[kY].window + skipped[kY]) * axes[kX].window +
                           skipped[kX] + x;
        for (int y = 0; y < counts[kY]; ++y) {
          const Work weight = taps[y * axes[kX].window];
          const Work number = sample(z * strides[kZ] + y * strides[kY] + x * strides[kX]);
          if (weight != 0) total = fma(weight, number, total);
        }
      }
    }
  } else {
    // Some rows go together, so that their loads overlap.
    constexpr int kRows = 6;
#pragma unroll 1
    for (int y = 0; y < counts[kY]; y += kRows) {
      Work rows[kRows];
      const Element* lines[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        rows[i] = -0.0;
        lines[i] = image + (corner + min(y + i, counts[kY] - 1) * strides[kY]);
        asm("" : "+l"(lines[i]));
      }
#pragma unroll 1
      for (int x = 0; x < counts[kX]; ++x) {
        Work columns[kRows];
#pragma unroll
        for (Work& column : columns) column = -0.0;
#pragma unroll 1
        for (int z = 0; z < (Kind == Window::Plane ? 1 : counts[kZ]); ++z) {
          const uint32_t offset = z * strides[kZ] + x * strides[kX];
#pragma unroll
          for (int i = 0; i < kRows; ++i) {
            const Work number = convert<Work>(bits_as<Element>(
                load_bits<sizeof(Element)>(reinterpret_cast<const std::byte*>(lines[i] + offset))));
            columns[i] = Kind == Window::Plane
                             ? number
                             : fma(weights[kZ][skipped[kZ] + z], number, columns[i]);
          }
        }
#pragma unroll
        for (int i = 0; i < kRows; ++i)
          rows[i] = fma(weights[kX][skipped[kX] + x], columns[i], rows[i]);
      }
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (y + i < counts[kY]) total = fma(weights[kY][skipped[kY] + y + i], rows[i], total);
      }
    }
  }
  return total;
}

template <class Work>
__device__ __noinline__ void fold_with_care(const FoldBorderPixel<Work>& fold, Offsets image, int z,
                                            int y, int x) {
  fold({image, {z, y, x}, image.output + fold.stencil.output_offset(z, y, x)});
}

template <Window Kind, class Element, class Work>
__global__ void __launch_bounds__(kThreads, 8)
    fold_edges(const __grid_constant__ FoldBorderPixel<Work> problem,
               const __grid_constant__ Edges edges) {
  const Stencil& stencil = problem.stencil;
  SharedArena arena;
  const Work* weights[kAxes];
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    const int count = max(static_cast<int>(problem.weights[a].count), 1);
    Work* staged = arena.take<Work>(count);
    for (int tap = threadIdx.x; tap < count; tap += kThreads)
      staged[tap] = problem.template weight<Work>(a, tap);
    weights[a] = staged;
  }
  __syncthreads();

  const Edges::Set& set = edges.sets[(blockIdx.x >= edges.sets[1].first_block) +
                                     (blockIdx.x >= edges.sets[2].first_block)];
  uint32_t rest = (blockIdx.x - set.first_block) * kThreads + threadIdx.x;
  if (rest >= set.pixels) return;
  int at[kAxes];
#pragma unroll
  for (int a = kX; a >= kZ; --a) {
    at[a] = set.counts[a].split(rest);
    at[a] += at[a] < set.gap_starts[a] ? 0 : set.gaps[a];
  }
  const Offsets image = stencil.images.locate(rest);
  Work& target = static_cast<Work*>(
      problem.output)[image.output + stencil.output_offset(at[kZ], at[kY], at[kX])];
  const Work inner = target;
  const auto copies_along = [&](int a) {
    return NearCopies(stencil.border, stencil.axes[a], at[a]);
  };
  const NearCopies planes = copies_along(kZ);
  const NearCopies rows = copies_along(kY);
  const NearCopies columns = copies_along(kX);
  Work total = 0;
#pragma unroll 1
  for (int z = 0; z < (Kind == Window::Plane ? 1 : planes.count); ++z) {
#pragma unroll 1
    for (int y = 0; y < rows.count; ++y) {
#pragma unroll 1
      for (int x = 0; x < columns.count; ++x) {
        const int copy[kAxes] = {planes.first + z * planes.step, rows.first + y * rows.step,
                                 columns.first + x * columns.step};
        if (copy[kZ] == at[kZ] && copy[kY] == at[kY] && copy[kX] == at[kX]) continue;
        total += sum_inside<Kind>(problem, static_cast<const Element*>(problem.input) + image.input,
                                  weights, copy);
      }
    }
  }
  total = problem.finish(total);
  const bool has_met_hazard =
      problem.hazards.kind != Hazards::Kind::None && *problem.hazards.met == problem.hazards.ticket;
  if (has_met_hazard && !isfinite(total))
    return fold_with_care(problem, image, at[kZ], at[kY], at[kX]);
  target = inner + total;
}

}  // namespace

bool border_by_edges(Context& context, const LinearProblem& problem) {
  const Stencil& stencil = problem.stencil;
  int64_t shared_bytes = 0;
  int64_t span = 0;
  for (int a = 0; a < kAxes; ++a) {
    const Axis& axis = stencil.axes[a];
    if (axis.size > 1 << 30 || (axis.window > 1 && 2 * axis.reach() + 2 > axis.size)) return false;
    span += (axis.size - 1) * axis.stride;
    shared_bytes += shared_bytes_for<double>(problem.weights[a].count + 1);
  }
  if (shared_bytes > dynamic_shared_limit(context) || span > INT32_MAX) return false;
  Edges edges{};
  int64_t blocks = 0;
  int count = 0;
  bool fits = true;
  for (Edges::Set& set : edges.sets) set.first_block = UINT32_MAX;
  for_each_edge(stencil, [&](const PixelSet& edge) {
    const int64_t pixels = edge.rows(stencil) * edge.counts[kX];
    fits &= pixels <= INT32_MAX;
    Edges::Set& set = edges.sets[count++];
    for (int a = 0; a < kAxes; ++a) {
      set.counts[a] = Divisor(edge.counts[a]);
      set.gap_starts[a] = edge.gap_starts[a];
      set.gaps[a] = edge.gaps[a];
    }
    set.first_block = blocks;
    set.pixels = pixels;
    blocks += ceil_div(pixels, kThreads);
  });
  const auto run = [&]<class Element, class Work>(Element, Work) {
    auto kernel = fold_edges<Window::Any, Element, Work>;
    if (!problem.is_dense && !problem.sums_along(kZ))
      kernel = fold_edges<Window::Plane, Element, Work>;
    if (std::has_single_bit(problem.is_dense ? windowed_axes(stencil) : problem.summing))
      kernel = fold_edges<Window::Line, Element, Work>;
    if (blocks > 0) launch(context, kernel, {blocks, kThreads, shared_bytes}, {problem}, edges);
    return true;
  };
  if (!fits) return false;
  if (problem.works_in_double) return problem.dtype == DType::Float64 && run(double{}, double{});
  if (problem.dtype == DType::Float16) return run(Float16{}, float{});
  if (problem.dtype == DType::BFloat16) return run(BFloat16{}, float{});
  return problem.dtype == DType::Float32 && run(float{}, float{});
}

}  // namespace thops::cuda
