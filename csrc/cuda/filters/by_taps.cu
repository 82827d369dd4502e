// The filters that have to look at every element of a footprint, from a tile in shared memory: the
// mode, the extremum with a structure, and the search for a result's source. The caller redoes
// the windows that the border cuts, and the sources of those that reach it.
#include "core/filters/mode.h"
#include "core/filters/structure.h"
#include "cuda/filters/segment_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kMostRuns = 512;

struct alignas(16) TileRun {
  int cell;  // from a window's corner
  int tap;
  int length;
};

// A tile, and the runs of its footprint.
template <class Cell>
class TapTile : public SegmentTile<Cell, 1> {
 public:
  __device__ __forceinline__ TapTile(const Stencil& stencil, Footprint footprint,
                                     const SegmentTiling& tiling, SharedArena& arena)
      : SegmentTile<Cell, 1>(stencil, tiling, arena),
        runs_(arena.take<TileRun>(footprint.count)),
        count_(footprint.count) {
    for (int i = threadIdx.x; i < count_; i += kTableThreads) {
      const FootprintRun run = footprint.runs[i];
      runs_[i] = {tiling.cell_at(run.z, run.y, run.x), first_tap(stencil, run), run.length};
    }
  }

  // Calls visit(i, cell, tap) for each element of the windows of `Count` results from `first` on.
  template <int Count, class Visit>
  __device__ __forceinline__ void for_each_tap(int first, Visit visit) const {
    const Cell* corners[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) corners[i] = this->corner(first + i);
#pragma unroll 1
    for (int number = 0; number < count_; ++number) {
      const TileRun run = runs_[number];
#pragma unroll 2
      for (int x = 0; x < run.length; ++x) {
#pragma unroll
        for (int i = 0; i < Count; ++i) visit(i, corners[i][run.cell + x], run.tap + x);
      }
    }
  }

  template <class Result>
  __device__ __forceinline__ void store(void* output, int i, Result result) const {
    const Segment segment = this->segment(i);
    if (this->column() < segment.count)
      static_cast<Result*>(output)[segment.output + this->column()] = result;
  }

 private:
  TileRun* runs_;
  int count_;
};

template <class Key>
__global__ void __launch_bounds__(kTableThreads, sizeof(Key) == 8 ? 2 : 4)
    find_modes(const __grid_constant__ ModeByPasses<Key, WideKey<Key>> problem,
               const __grid_constant__ SegmentTiling tiling) {
  using Cell = WideKey<Key>;
  SharedArena arena;
  const TapTile<Cell> tile(problem.stencil, problem.footprint, tiling, arena);
  const auto constant = static_cast<Key>(problem.value_bits);
  bool is_lossy = false;
  tile.load(static_cast<const Key*>(problem.input), constant, {},
            [&](const Key(&bits)[1]) -> Cell { return problem.codec.key_of(bits[0], is_lossy); });
  is_lossy = __syncthreads_or(is_lossy);
  constexpr int kCount = 4;
#pragma unroll 1
  for (int first = 0; first < kResultsPerThread; first += kCount) {
    ModeSearch<Cell, Cell> searches[kCount];
#pragma unroll
    for (auto& search : searches) search.reset(kMaxKey<Key>);
    tile.template for_each_tap<kCount>(first,
                                       [&](int i, Cell key, int) { searches[i].survey(key); });
#pragma unroll
    for (auto& search : searches) search.end_survey(static_cast<Cell>(problem.rule.count));
    for (int pass = 0;; ++pass) {
      Cell undecided = 0;
#pragma unroll
      for (const auto& search : searches) undecided = greater(undecided, search.undecided());
      if (undecided == 0 || problem.gives_up_at(pass)) break;
      tile.template for_each_tap<kCount>(first,
                                         [&](int i, Cell key, int) { searches[i].count(key); });
#pragma unroll
      for (auto& search : searches) search.end_count(problem.rule.ignores_nan);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      tile.store(problem.output, first + i,
                 problem.codec.decode(static_cast<Key>(searches[i].mode)));
  }
#pragma unroll 1
  for (int i = 0; is_lossy && i < kResultsPerThread; ++i) {
    if (tile.column() >= tile.segment(i).count) continue;
    const Pixel pixel = tile.pixel(i);
    problem.write_result(pixel, problem.codec.encode(problem.result_of(pixel)));
  }
}

template <class Work, bool IsMinimum, bool IgnoresNan>
__global__ void __launch_bounds__(kTableThreads)
    find_extrema(const __grid_constant__ StructureProblem problem,
                 const __grid_constant__ SegmentTiling tiling) {
  constexpr int kCount = 8;
  SharedArena arena;
  const TapTile<Work> tile(problem.stencil, problem.footprint, tiling, arena);
  tile.load(static_cast<const Work*>(problem.input), static_cast<Work>(problem.value), {},
            [](const Work(&numbers)[1]) { return numbers[0]; });
  __syncthreads();
#pragma unroll 1
  for (int first = 0; first < kResultsPerThread; first += kCount) {
    RunningExtremum<Work, Work, IsMinimum, IgnoresNan> extrema[kCount];
    tile.template for_each_tap<kCount>(first, [&](int i, Work number, int tap) {
      extrema[i].add(number + __ldg(static_cast<const Work*>(problem.heights) + tap));
    });
#pragma unroll
    for (int i = 0; i < kCount; ++i) tile.store(problem.output, first + i, extrema[i].result());
  }
}

// A result is a bit copy of its source, so no keys are needed.
template <class Key>
__global__ void __launch_bounds__(kTableThreads)
    find_first_taps(const __grid_constant__ SourcesProblem problem,
                    const __grid_constant__ SegmentTiling tiling) {
  using Cell = WideKey<Key>;
  constexpr int kCount = 8;
  const Axis(&axes)[kAxes] = problem.stencil.axes;
  SharedArena arena;
  const TapTile<Cell> tile(problem.stencil, problem.footprint, tiling, arena);
  tile.load(static_cast<const Key*>(problem.input), static_cast<Key>(problem.value_bits), {},
            [](const Key(&bits)[1]) -> Cell { return bits[0]; });
  __syncthreads();
#pragma unroll 1
  for (int first = 0; first < kResultsPerThread; first += kCount) {
    Cell results[kCount];
    uint32_t taps[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Segment segment = tile.segment(first + i);
      results[i] = tile.column() < segment.count
                       ? static_cast<const Key*>(problem.output)[segment.output + tile.column()]
                       : 0;
      taps[i] = UINT32_MAX;
    }
    tile.template for_each_tap<kCount>(first, [&](int i, Cell bits, uint32_t tap) {
      if (bits == results[i]) taps[i] = min(taps[i], tap);
    });
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const uint32_t row = taps[i] / axes[kX].window;
      const uint32_t plane = row / axes[kY].window;
      tile.store(problem.sources, first + i,
                 problem.stencil.output_offset(
                     static_cast<int>(plane) - axes[kZ].before,
                     static_cast<int>(row - plane * axes[kY].window) - axes[kY].before,
                     static_cast<int>(taps[i] - row * axes[kX].window) - axes[kX].before));
    }
  }
}

template <class Problem, class Kernel>
bool launch_on_tiles(Context& context, const Problem& problem, int cell_bytes, Kernel kernel) {
  const int runs = problem.footprint.count;
  if (runs > kMostRuns) return false;
  const int64_t run_bytes = shared_bytes_for<TileRun>(runs);
  const SegmentShape shape = plan_segments(context, problem.stencil, problem.stencil.window_count(),
                                           cell_bytes, run_bytes);
  if (!shape.holds_window) return false;
  const SegmentTiling tiling(problem.stencil, shape);
  launch(context, kernel, tiling.grid(cell_bytes, 1, run_bytes), problem, tiling);
  return true;
}

}  // namespace

bool mode_by_taps(Context& context, const RankProblem& problem, int most_passes, int* gave_up) {
  return with_key_type(problem.dtype, [&]<class Key>(Key) {
    return launch_on_tiles(context, ModeByPasses<Key, WideKey<Key>>(problem, most_passes, gave_up),
                           sizeof(WideKey<Key>), find_modes<Key>);
  });
}

bool structure_by_taps(Context& context, const StructureProblem& problem) {
  bool is_taken = false;
  with_work_type(problem.works_in_double, [&]<class Work>(Work) {
    const auto skipping =
        problem.is_minimum ? find_extrema<Work, true, true> : find_extrema<Work, false, true>;
    const auto plain =
        problem.is_minimum ? find_extrema<Work, true, false> : find_extrema<Work, false, false>;
    is_taken =
        launch_on_tiles(context, problem, sizeof(Work), problem.ignores_nan ? skipping : plain);
  });
  return is_taken;
}

bool sources_by_taps(Context& context, const SourcesProblem& problem) {
  return with_key_type(problem.dtype, [&]<class Key>(Key) {
    if constexpr (sizeof(Key) == 1) {
      return false;
    } else {
      return launch_on_tiles(context, problem, sizeof(WideKey<Key>), find_first_taps<Key>);
    }
  });
}

}  // namespace thops::cuda
