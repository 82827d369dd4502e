#pragma once

#include <optional>

#include "cpu/filters/plane_view.h"
#include "cpu/filters/sweep.h"

// Runs a separable filter of any dims as sweeps of planes. Each thread takes a *slab* of a volume
// at a time: it sweeps along z into a buffer that stays in cache, and then along x and y from
// there.
namespace thops::cpu::THOPS_ISA {

// One sweep of a problem. `Steps::seen_through(problem, view)` gives it the view's axes.
template <class Steps, class Problem>
struct Pass {
  PlaneView view;
  Problem problem;
  SweepShape<typename Steps::Cell> shape;

  explicit Pass(const Problem& given)
      : view(given.stencil, Steps::skips_x(given)),
        problem(Steps::seen_through(given, view)),
        shape(view.stencil, view.spacing, Steps::grain(problem, view.spacing)) {}

  bool fits() const { return shape.fits(view.stencil); }
};

// `cost` is that of a pixel, in copies.
template <class Steps, class Problem>
void run_pass(const Pass<Steps, Problem>& pass, int64_t cost) {
  const Stencil& stencil = pass.view.stencil;
  const int width = pass.shape.width;
  // Rows that share no work are read in the order of memory.
  const bool goes_across = stencil.axes[kY].window == 1;
  const int64_t height = goes_across ? pass.shape.rows_per_turn : stencil.axes[kY].size;
  const int64_t size_y = stencil.axes[kY].size;
  const int64_t size_x = stencil.axes[kX].size;
  const int64_t strips = ceil_div(size_x, width);
  const int64_t stacks = ceil_div(size_y, height);
  const int64_t turns = ceil_div(height, pass.shape.rows_per_turn);
  const int64_t pixels =
      lesser<int64_t>(width, size_x) * lesser<int64_t>(pass.shape.rows_per_turn, size_y);
  const int64_t bands = stencil.images.count() * stencil.axes[kZ].size * stacks * strips;
  parallel_for(bands * turns, grain_for(pixels * cost, 64 << 10), [&](int64_t begin, int64_t end) {
    Sweep<Steps> sweep(pass.problem, pass.shape);
    for (int64_t band = begin / turns; band * turns < end; ++band) {
      const int64_t stack = quotient(band, strips);
      const int64_t plane = quotient(stack, stacks);
      const int64_t image = quotient(plane, stencil.axes[kZ].size);
      const int64_t x = (band - stack * strips) * width;
      const auto row_of = [&](int64_t turn) {
        const int64_t within = std::clamp<int64_t>(turn - band * turns, 0, turns);
        return lesser((stack - plane * stacks) * height + within * pass.shape.rows_per_turn,
                      size_y);
      };
      sweep(stencil.images.locate(image), plane - image * stencil.axes[kZ].size,
            {row_of(begin), row_of(end)}, {x, lesser(x + width, size_x)});
    }
  });
}

template <class Steps, class Problem>
bool run_pass_if_it_fits(const Problem& problem, int64_t cost) {
  const Pass<Steps, Problem> pass(problem);
  if (pass.fits()) run_pass(pass, cost);
  return pass.fits();
}

// How many planes and rows of a volume a thread takes at a time.
struct SlabShape {
  int64_t planes;
  int64_t rows;
  int64_t plane_pitch;  // in the buffer, with the halo along y

  // None if a slab that repays its halos would not stay in cache.
  static std::optional<SlabShape> of(const Stencil& stencil, int cell_bytes) {
    const auto& [z, y, x] = stencil.axes;
    const int64_t row_bytes = x.size * cell_bytes;
    const int64_t wanted = greater<int64_t>((96 << 10) / row_bytes, 6 * y.window);
    const int64_t rows = ceil_div(y.size, greater<int64_t>(y.size / wanted, 1));
    // The far rows of a circular border would not be in the buffer.
    if (rows < y.size && stencil.border == Border::Circular) return std::nullopt;
    const int64_t lines =
        ceil_div(lesser(rows + 2 * y.reach(), y.size) * row_bytes, kCacheLineBytes);
    const int64_t plane_bytes = (lines | 1) * kCacheLineBytes;
    const int64_t most = greater<int64_t>((384 << 10) / plane_bytes, greater(z.window, 8));
    const int64_t planes = round_up(
        even_part(z.size, lesser(most, greater<int64_t>(kMaxRingBytes / 2 / plane_bytes, 1))),
        kRowsAtOnce);
    if (planes * plane_bytes > kMaxRingBytes) return std::nullopt;
    return SlabShape{planes, rows, plane_bytes / cell_bytes};
  }
};

// `along_z` and `in_planes` are two passes of `stencil`, which meet in an image of cells. That
// is laid out like the output, and they need no address for it. Returns false if they do not fit.
template <class Steps, class Problem>
bool run_in_slabs(const Stencil& stencil, Problem along_z, Problem in_planes, int64_t cost) {
  const std::optional<SlabShape> slab = SlabShape::of(stencil, sizeof(typename Steps::Cell));
  if (!slab) return false;
  along_z.stencil.axes[kZ].output_stride = in_planes.stencil.axes[kZ].stride = slab->plane_pitch;
  const Pass<Steps, Problem> first(along_z);
  const Pass<Steps, Problem> second(in_planes);
  if (!first.fits() || !second.fits()) return false;

  const Axis(&axes)[kAxes] = stencil.axes;
  const int64_t depth = ceil_div(axes[kZ].size, kRowsAtOnce);
  const int64_t strips = ceil_div(axes[kY].size, slab->rows);
  const int64_t grain = grain_for(kRowsAtOnce * slab->rows * axes[kX].size * cost, 64 << 10);
  parallel_for(stencil.images.count() * strips * depth, grain, [&](int64_t begin, int64_t end) {
    const Buffer<typename Steps::Cell> buffer(slab->planes * slab->plane_pitch);
    Problem filling = first.problem;
    Problem emptying = second.problem;
    emptying.input = filling.output = buffer.data();
    Sweep<Steps> fill(filling, first.shape);
    Sweep<Steps> empty(emptying, second.shape);
    for (int64_t next = begin; next < end;) {
      const int64_t strip = next / depth;
      const int64_t count =
          std::min({end, (strip + 1) * depth, next + slab->planes / kRowsAtOnce}) - next;
      const int64_t z = next % depth * kRowsAtOnce;
      const Range planes{z, lesser(z + count * kRowsAtOnce, axes[kZ].size)};
      const int64_t y = strip % strips * slab->rows;
      const Range rows{y, lesser(y + slab->rows, axes[kY].size)};
      const Range with_halo{greater<int64_t>(rows.begin - axes[kY].reach(), 0),
                            lesser(rows.end + axes[kY].reach(), axes[kY].size)};
      const Offsets image = stencil.images.locate(strip / strips);
      const int64_t origin = -z * slab->plane_pitch - with_halo.begin * axes[kX].size;
      first.view.sweep(fill, {image.input, origin}, planes, with_halo);
      second.view.sweep(empty, {origin, image.output}, planes, rows);
      next += count;
    }
  });
  return true;
}

}  // namespace thops::cpu::THOPS_ISA
