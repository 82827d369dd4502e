// Any layout, and the one for rows: runs are copied in the output's order within boxes that fit in
// cache, so that every line that is fetched gets used.
#include <algorithm>

#include "cpu/layout/strategies.h"
#include "cpu/primitives/copy_bytes.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kMinBoxesToPrefetch = 8;
constexpr int64_t kShortLine = 16;
constexpr int64_t kBytesBetweenPrefetches = 512;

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
    // Lines that cut across the output are cut short too, so that their cache lines are still in L1
    // when the neighbours come. As with boxes, the last piece moves back.
    const int64_t length = along.size;
    const int64_t pieces = chosen == 0 ? 1 : ceil_div(length, 2 * kShortLine);
    along.size = ceil_div(length, pieces);
    starts.reserve(view.units() / run_bytes / length * pieces);
    starts[0] = {0, 0};
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      if (dim == chosen) continue;
      for (int64_t line = count; line < count * dims[dim].size; ++line) {
        const Offsets before = starts[line - count];
        starts[line] = {before.input + dims[dim].input_stride,
                        before.output + dims[dim].output_stride};
      }
      count *= dims[dim].size;
    }
    for (int64_t piece = 1; piece < pieces; ++piece) {
      const int64_t first = lesser(piece * along.size, length - along.size);
      for (int64_t line = 0; line < count; ++line) {
        starts[piece * count + line] = {starts[line].input + first * along.input_stride,
                                        starts[line].output + first * along.output_stride};
      }
    }
    count *= pieces;
  }
};

// An offset in each cache line that a box touches on one side. A box is too scattered for the
// hardware's prefetcher.
struct CacheLines {
  int64_t count = 0;
  Buffer<int64_t> offsets;

  void list(const BoxView& view, int64_t BatchDim::*side) {
    BatchDim dims[CopyPlan::kMaxDims + 1];
    BatchDim* const end = std::copy(view.box_dims().begin(), view.box_dims().end(), dims);
    std::sort(dims, end, [&](const BatchDim& a, const BatchDim& b) { return a.*side < b.*side; });
    const BatchDim* apart = dims;
    int64_t span = 1;
    for (; apart != end && apart->*side < span + kCacheLineBytes; ++apart) {
      span += (apart->size - 1) * apart->*side;
    }
    const int64_t per_span = ceil_div(span, kCacheLineBytes);
    int64_t total = per_span;
    for (const BatchDim* dim = apart; dim != end; ++dim) total *= dim->size;
    offsets.reserve(total);
    for (; count < per_span; ++count) offsets[count] = count * kCacheLineBytes;
    for (const BatchDim* dim = apart; dim != end; count *= dim++->size) {
      for (int64_t i = count; i < count * dim->size; ++i)
        offsets[i] = offsets[i - count] + dim->*side;
    }
  }
};

// Fetches a box a share at a time, so that the waiting overlaps the copying of the one before.
class Prefetcher {
 public:
  Prefetcher(const CacheLines& lines, int64_t shares)
      : first_(lines.offsets.data()),
        end_(first_ + lines.count),
        share_(ceil_div(lines.count, shares)) {}

  void start(const std::byte* box) {
    box_ = box;
    next_ = first_;
  }

  THOPS_INLINE void fetch_share() {
    for (const int64_t* stop = next_ + lesser<int64_t>(share_, end_ - next_); next_ != stop;
         ++next_) {
      __builtin_prefetch(box_ + *next_, 0, 2);
    }
  }

 private:
  const int64_t* first_;
  const int64_t* end_;
  int64_t share_;
  const int64_t* next_ = nullptr;
  const std::byte* box_ = nullptr;
};

template <class CopyRun>
void copy_boxes(const PermuteProblem& problem, const BoxView& view, int prefetch,
                CopyRun copy_run) {
  const Lines lines(view);
  CacheLines read_lines;
  CacheLines written_lines;
  if (view.origins().count() >= kMinBoxesToPrefetch && lines.count > 1) {
    if (prefetch >= 1) read_lines.list(view, &BatchDim::input_stride);
    if (prefetch >= 2) written_lines.list(view, &BatchDim::output_stride);
  }
  const int64_t grain = grain_for(view.units(), kCopyBytesPerThread);
  parallel_for(view.origins().count(), grain, [&](int64_t begin, int64_t end) {
    // Copies, because the compiler must assume that the stores below change the originals.
    const BatchDim along = lines.along;
    const int64_t run_bytes = lines.run_bytes;
    const std::span<const Offsets> starts(lines.starts.data(), lines.count);
    const int64_t group = ceil_div(kBytesBetweenPrefetches, along.size * run_bytes);
    Prefetcher reads(read_lines, ceil_div(lines.count, group));
    Prefetcher writes(written_lines, ceil_div(lines.count, group));
    Offsets next = view.origins().locate(begin);
    for (int64_t box = begin; box < end; ++box) {
      const std::byte* const input = problem.input + next.input;
      std::byte* const output = problem.output + next.output;
      if (box + 1 < end) next = view.origins().locate(box + 1);
      reads.start(problem.input + next.input);
      writes.start(problem.output + next.output);
      int64_t until_fetch = 1;
      for (const Offsets start : starts) {
        if (--until_fetch == 0) {
          until_fetch = group;
          reads.fetch_share();
          writes.fetch_share();
        }
#pragma GCC unroll 4
        for (int64_t i = 0; i < along.size; ++i) {
          copy_run(output + start.output + i * along.output_stride,
                   input + start.input + i * along.input_stride, run_bytes);
        }
      }
    }
    finish_streaming();
  });
}

// The widest move, up to 16 bytes, that fits in a run.
int move_bytes(int64_t run_bytes) {
  return static_cast<int>(floor_pow2(lesser<int64_t>(run_bytes, 16)));
}

}  // namespace

void permute_by_boxes(const PermuteProblem& problem) {
  const CopyPlan& plan = problem.plan;
  const auto tuning = problem.tuning->get<CpuPermuteTuning>(move_bytes(plan.run_bytes), plan.bytes);
  const BoxView view(plan, 1, tuning.box_kib << 10, tuning.write_bias);
  const int64_t run_bytes = view.box_dims()[0].size;
  if (tuning.streaming != 0 && starts_on_cache_lines(problem, plan.run_bytes)) {
    return copy_boxes(problem, view, tuning.prefetch,
                      [](std::byte* target, const std::byte* source, int64_t count)
                          THOPS_INLINE_LAMBDA { stream_bytes(target, source, count); });
  }
  if (run_bytes >= 32) {
    return copy_boxes(problem, view, tuning.prefetch,
                      [](std::byte* target, const std::byte* source, int64_t count)
                          THOPS_INLINE_LAMBDA { copy_bytes(target, source, count); });
  }
  with_width(move_bytes(run_bytes), [&](auto width) {
    constexpr int kBytes = decltype(width)::value;
    if (run_bytes == kBytes) {
      copy_boxes(problem, view, tuning.prefetch,
                 [](std::byte* target, const std::byte* source, int64_t)
                     THOPS_INLINE_LAMBDA { std::memcpy(target, source, kBytes); });
    } else if constexpr (kBytes > 1) {
      copy_boxes(problem, view, tuning.prefetch,
                 [](std::byte* target, const std::byte* source, int64_t count)
                     THOPS_INLINE_LAMBDA { copy_both_ends<kBytes>(target, source, count); });
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
