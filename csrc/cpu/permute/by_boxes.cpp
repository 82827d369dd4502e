// Any layout, and the one for rows: runs are copied in the output's order within boxes that fit in
// cache, so that every line that is fetched gets used.
#include "cpu/copy_bytes.h"
#include "cpu/permute/strategies.h"
#include "cpu/runtime.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kMaxBoxBytes = 32 << 10;
constexpr int64_t kMaxBoxRuns = 4096;
constexpr int64_t kShortLine = 8;

// A box as lines of evenly spaced runs.
struct Lines {
  int64_t run_bytes;
  BatchDim along = {1, 0, 0};
  int64_t count = 1;
  Buffer<Offsets> starts;

  explicit Lines(const BoxView& view) : run_bytes(view.box_dims()[0].size) {
    const std::span<const BatchDim> dims = view.box_dims().subspan(1);
    // The output's innermost dim, unless it is so short that the loop would be all overhead.
    size_t chosen = 0;
    for (size_t dim = 1; dim < dims.size() && dims[chosen].size < kShortLine; ++dim) {
      if (run_bytes < kCacheLineBytes && dims[dim].size > dims[chosen].size) chosen = dim;
    }
    if (!dims.empty()) along = dims[chosen];
    starts.reserve(view.units() / run_bytes / along.size);
    starts[0] = {0, 0};
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      if (dim == chosen) continue;
      for (int64_t line = count; line < count * dims[dim].size; ++line) {
        const Offsets before = starts[line - count];
        starts[line] = {before.input + dims[dim].input_stride, before.output + dims[dim].output_stride};
      }
      count *= dims[dim].size;
    }
  }
};

template <class CopyRun>
void copy_boxes(const PermuteProblem& problem, const BoxView& view, const Lines& lines,
                CopyRun copy_run) {
  const int64_t grain = grain_for(view.units(), kCopyBytesPerThread);
  parallel_for(view.origins().count(), grain, [&](int64_t begin, int64_t end) {
    // Copies, because the compiler must assume that the stores below change the originals.
    const BatchDim along = lines.along;
    const int64_t run_bytes = lines.run_bytes;
    const std::span<const Offsets> starts(lines.starts.data(), lines.count);
    for (int64_t box = begin; box < end; ++box) {
      const Offsets origin = view.origins().locate(box);
      const std::byte* const input = problem.input + origin.input;
      std::byte* const output = problem.output + origin.output;
      for (const Offsets start : starts) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < along.size; ++i) {
          copy_run(output + start.output + i * along.output_stride,
                   input + start.input + i * along.input_stride, run_bytes);
        }
      }
    }
  });
}

}  // namespace

void permute_by_boxes(const PermuteProblem& problem) {
  const CopyPlan& plan = problem.plan;
  const BoxView view(plan, 1, lesser(kMaxBoxBytes, lesser(plan.run_bytes, kMaxBoxBytes) * kMaxBoxRuns));
  const Lines lines(view);
  if (lines.run_bytes >= 32) {
    return copy_boxes(problem, view, lines,
                      [](std::byte* target, const std::byte* source, int64_t count)
                          THOPS_INLINE_LAMBDA { copy_bytes(target, source, count); });
  }
  const int64_t move_bytes = ceil_pow2(lines.run_bytes + 1) / 2;
  with_width(move_bytes, [&](auto width) {
    constexpr int kBytes = decltype(width)::value;
    if (lines.run_bytes == kBytes) {
      copy_boxes(problem, view, lines,
                 [](std::byte* target, const std::byte* source, int64_t)
                     THOPS_INLINE_LAMBDA { std::memcpy(target, source, kBytes); });
    } else if constexpr (kBytes > 1) {
      copy_boxes(problem, view, lines,
                 [](std::byte* target, const std::byte* source, int64_t count)
                     THOPS_INLINE_LAMBDA { copy_both_ends<kBytes>(target, source, count); });
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
