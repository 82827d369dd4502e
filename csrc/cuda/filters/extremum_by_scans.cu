// Minimum and maximum of a long window along one axis, after van Herk, and Gil and Werman. Lines
// are cut into segments as long as the window. A window is the end of one segment and the start of
// the next, so a scan back and a scan forward give all results, at three comparisons each.
#include "cuda/filters/key_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kInFlight = 8;

// `Lanes` threads share a segment: a warp along x, where they read neighbours, and else one.
template <class Key, class Element, int Lanes>
__global__ void __launch_bounds__(kThreads)
    scan_segments(const __grid_constant__ KeyImages<Key> images,
                  const __grid_constant__ PixelSet segments, int along) {
  const Stencil& stencil = images.stencil;
  const Axis& axis = stencil.axes[along];
  const int lane = threadIdx.x % Lanes;
  const int64_t index = (int64_t{blockIdx.x} * kThreads + threadIdx.x) / Lanes;
  const int64_t row = quotient(index, segments.counts[kX]);
  if (row >= segments.rows(stencil)) return;
  const Pixel pixel =
      segments.in_row(segments.row_start(stencil, row), stencil, index - row * segments.counts[kX]);
  int64_t first = 0;  // the segment's first result
  const Element* line = static_cast<const Element*>(images.input) + pixel.image.input;
  Element* results = static_cast<Element*>(images.output) + pixel.image.output;
  unroll<kAxes>([&](auto a) {
    if (a == along) first = pixel.at[a] * axis.window;
    line += a == along ? 0 : pixel.at[a] * stencil.axes[a].stride;
    results += (a == along ? first : pixel.at[a]) * stencil.axes[a].output_stride;
  });
  const int count = lesser<int64_t>(axis.size - first, axis.window);

  bool is_lossy = images.codec.constant_is_lossy();
  // Calls take(i, the maximum of the positions `start`, `start + direction` and so on, i + 1 in
  // all).
  const auto scan = [&](int64_t start, int direction, int length, auto fetch, auto take) {
    Key carry = kMinKey<Key>;
    for (int done = 0; done < length; done += kInFlight * Lanes) {
      Element loaded[kInFlight];
      Element fetched[kInFlight];
      bool is_constant[kInFlight];
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) {
        const int i = lesser(done + u * Lanes + lane, length - 1);
        const int64_t source = stencil.source(along, start + direction * i);
        is_constant[u] = source == kNoSource;
        loaded[u] = __ldg(line + greater<int64_t>(source, 0) * axis.stride);
        fetched[u] = fetch(i);
      }
#pragma unroll
      for (int u = 0; u < kInFlight; ++u) {
        if (done + u * Lanes >= length) break;
        Key key = greater(carry, is_constant[u] ? images.codec.constant()
                                                : images.codec.key_of(loaded[u], is_lossy));
#pragma unroll
        for (int gap = 1; gap < Lanes; gap *= 2)
          key = greater(key, __shfl_up_sync(kAllLanes, key, gap));
        carry = Lanes == 1 ? key : __shfl_sync(kAllLanes, key, Lanes - 1);
        if (done + u * Lanes + lane < length) take(done + u * Lanes + lane, key, fetched[u]);
      }
    }
  };
  const auto result = [&](int i) -> Element& { return results[i * axis.output_stride]; };
  const int64_t next_segment = first - axis.before + axis.window;
  scan(
      next_segment - 1, -1, axis.window, [](int) { return Element{}; },
      [&](int i, Key key, Element) {
        if (axis.window - 1 - i < count)
          result(axis.window - 1 - i) = images.codec.template element_of<Element>(key);
      });
  if (Lanes > 1) __syncwarp();
  scan(
      next_segment, 1, count - 1, [&](int i) { return result(i + 1); },
      [&](int i, Key key, Element earlier) {
        bool ignored = false;
        result(i + 1) = images.codec.template element_of<Element>(
            greater(key, images.codec.key_of(earlier, ignored)));
      });
  if (is_lossy) *images.needs_restoring = 1;
}

}  // namespace

void extremum_by_scans(Context& context, const RankProblem& problem, bool is_minimum,
                       int* needs_restoring) {
  int along = kX;
  while (problem.stencil.axes[along].window == 1) --along;
  PixelSet segments(problem.stencil);
  segments.counts[along] = ceil_div(segments.counts[along], problem.stencil.axes[along].window);
  const int64_t threads =
      segments.rows(problem.stencil) * segments.counts[kX] * (along == kX ? kWarpSize : 1);
  with_key_type(problem.dtype, [&](auto type) {
    using Element = decltype(type);
    using Key = WideKey<Element>;
    launch(context,
           along == kX ? scan_segments<Key, Element, kWarpSize> : scan_segments<Key, Element, 1>,
           {ceil_div(threads, kThreads), kThreads},
           KeyImages<Key>(problem, is_minimum, needs_restoring), segments, along);
  });
}

}  // namespace thops::cuda
