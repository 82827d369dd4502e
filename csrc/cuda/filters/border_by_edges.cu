// FoldBorderPixel for borders that do not meet within the image, in 32-bit arithmetic. The copies
// of a pixel are then evenly spaced along each axis.
#include "core/filters/linear_pixels.h"
#include "cuda/filters/strategies.h"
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

// Of the taps that lie in the image, for the window at a position outside it.
template <class Element, class Work>
__device__ __forceinline__ Work sum_inside(const LinearProblem& problem, const Element* image,
                                           const Work* const (&weights)[kAxes],
                                           const int (&at)[kAxes]) {
  const Axis(&axes)[kAxes] = problem.stencil.axes;
  int begins[kAxes];
  int ends[kAxes];
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    const int first = at[a] - axes[a].before;
    begins[a] = max(-first, 0);
    ends[a] = min(static_cast<int>(axes[a].size) - first, axes[a].window);
    image += first * axes[a].stride;
  }
  const auto sample = [&](int z, int y, int x) {
    return convert<Work>(image[z * axes[kZ].stride + y * axes[kY].stride + x * axes[kX].stride]);
  };
  Work total = -0.0;
  if (problem.is_dense) {
    for (int z = begins[kZ]; z < ends[kZ]; ++z) {
      for (int x = begins[kX]; x < ends[kX]; ++x) {
        for (int y = begins[kY]; y < ends[kY]; ++y) {
          const Work weight = weights[0][(z * axes[kY].window + y) * axes[kX].window + x];
          const Work number = sample(z, y, x);
          if (weight != 0) total = fma(weight, number, total);
        }
      }
    }
    return total;
  }
  // Some rows go together, so that their loads overlap.
  constexpr int kRows = 4;
  for (int y = begins[kY]; y < ends[kY]; y += kRows) {
    Work rows[kRows];
    const Element* lines[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      rows[i] = -0.0;
      lines[i] = image + min(y + i, ends[kY] - 1) * axes[kY].stride;
    }
#pragma unroll 2
    for (int x = begins[kX]; x < ends[kX]; ++x) {
      Work columns[kRows];
      const auto add_plane = [&](int z, bool is_first) {
        const int64_t offset = z * axes[kZ].stride + x * axes[kX].stride;
#pragma unroll
        for (int i = 0; i < kRows; ++i)
          columns[i] =
              fma(weights[kZ][z], convert<Work>(lines[i][offset]), is_first ? -Work{} : columns[i]);
      };
      add_plane(begins[kZ], true);
#pragma unroll 1
      for (int z = begins[kZ] + 1; z < ends[kZ]; ++z) add_plane(z, false);
#pragma unroll
      for (int i = 0; i < kRows; ++i) rows[i] = fma(weights[kX][x], columns[i], rows[i]);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (y + i < ends[kY]) total = fma(weights[kY][y + i], rows[i], total);
    }
  }
  return total;
}

template <class Work>
__device__ __noinline__ void fold_with_care(const FoldBorderPixel<Work>& fold, Offsets image, int z,
                                            int y, int x) {
  fold({image, {z, y, x}, image.output + fold.stencil.output_offset(z, y, x)});
}

template <class Element, class Work>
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
  for (int z = 0; z < planes.count; ++z) {
    for (int y = 0; y < rows.count; ++y) {
      for (int x = 0; x < columns.count; ++x) {
        const int copy[kAxes] = {planes.first + z * planes.step, rows.first + y * rows.step,
                                 columns.first + x * columns.step};
        if (copy[kZ] == at[kZ] && copy[kY] == at[kY] && copy[kX] == at[kX]) continue;
        total += sum_inside(problem, static_cast<const Element*>(problem.input) + image.input,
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
  for (int a = 0; a < kAxes; ++a) {
    const Axis& axis = stencil.axes[a];
    if (axis.size > 1 << 30 || (axis.window > 1 && 2 * axis.reach() + 2 > axis.size)) return false;
    shared_bytes += shared_bytes_for<double>(problem.weights[a].count + 1);
  }
  if (shared_bytes > dynamic_shared_limit(context)) return false;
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
    if (blocks > 0)
      launch(context, fold_edges<Element, Work>, {blocks, kThreads, shared_bytes}, {problem},
             edges);
    return true;
  };
  if (!fits) return false;
  if (problem.works_in_double) return problem.dtype == DType::Float64 && run(double{}, double{});
  if (problem.dtype == DType::Float16) return run(Float16{}, float{});
  if (problem.dtype == DType::BFloat16) return run(BFloat16{}, float{});
  return problem.dtype == DType::Float32 && run(float{}, float{});
}

}  // namespace thops::cuda
