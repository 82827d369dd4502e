#pragma once

#include <algorithm>
#include <utility>

#include "core/filters/linear.h"
#include "core/filters/long_window.h"

// A box filter along one axis, for a long window of any size, as functors that both devices run.
// The first *level* sums the pixels of each line, and each later one the totals of the one before.
namespace thops {

// The first pixel of each line along the long axis.
inline PixelSet line_starts_of(const LinearProblem& problem) {
  PixelSet starts(problem.stencil);
  starts.counts[problem.long_axis()] = 1;
  return starts;
}

// Numbers for each line of a batch, in scratch memory.
template <class Work>
struct LineTable {
  Work* memory = nullptr;
  int64_t line_step = 0;
  int64_t step = 0;

  THOPS_INLINE Work& at(int64_t line, int64_t index) const {
    return memory[line * line_step + index * step];
  }
};

template <class Work>
struct BoxLevel {
  static constexpr int kBlock = LongWindow::kBlock;
  using Block = Work[kBlock];

  Stencil stencil;  // only a grid, of the batch's lines by their blocks or groups
  LinearProblem pass;
  int axis;
  PixelSet line_starts;
  int64_t first_line;
  Work constant;

  LongWindow window;
  int64_t results;        // in a line
  LineTable<Work> cells;  // none stands for the input
  LineTable<Work> sums;   // none stands for the output
  LineTable<Work> totals;
  LineTable<Work> cores;  // if the next level makes them

  // Neighbouring threads then read neighbouring memory.
  THOPS_INLINE int grid_axis_of_lines() const { return axis == kX ? kY : kX; }
  THOPS_INLINE int grid_axis_of_blocks() const { return axis == kX ? kX : kY; }

 protected:
  struct Line {
    int64_t number;  // in the batch
    int64_t input;
    int64_t output;
  };

  THOPS_INLINE Line line_of(const Pixel& point) const {
    const int64_t number = axis == kX ? point.at[kY] : point.at[kX];
    const int64_t row = quotient(first_line + number, line_starts.counts[kX]);
    const Pixel start = line_starts.in_row(line_starts.row_start(pass.stencil, row), pass.stencil,
                                           first_line + number - row * line_starts.counts[kX]);
    return {number, input_offset(pass.stencil, start), start.output};
  }

  THOPS_INLINE int64_t block_of(const Pixel& point) const {
    return axis == kX ? point.at[kX] : point.at[kY];
  }

  // The cells after the first `count` become -0, which changes no sum.
  THOPS_INLINE void read(const Line& line, int64_t first, int count, Block& block) const {
    const auto read_with = [&](auto cell) THOPS_INLINE_LAMBDA {
      unroll<kBlock>([&](auto i) THOPS_INLINE_LAMBDA { block[i] = i < count ? cell(i) : -Work{}; });
    };
    if (cells.memory != nullptr)
      return read_with([&](int i) THOPS_INLINE_LAMBDA { return cells.at(line.number, first + i); });
    const Axis& along = pass.stencil.axes[axis];
    const int64_t position = first - along.before;
    if (position >= 0 && position + count <= along.size) {
      with_number_type<Work>(pass.dtype, [&](auto element) THOPS_INLINE_LAMBDA {
        const auto* source = static_cast<const decltype(element)*>(pass.input) + line.input +
                             position * along.stride;
        read_with([&](int i)
                      THOPS_INLINE_LAMBDA { return convert<Work>(source[i * along.stride]); });
      });
    } else {
      // A loop keeps the rare case short, and its own array lets `block` stay in registers.
      Block near_border = {};
      for (int i = 0; i < count; ++i) {
        const int64_t source = pass.stencil.source(axis, position + i);
        near_border[i] = pass.read(
            line.input, source == kNoSource ? kNoSource : source * along.stride, constant);
      }
      read_with([&](int i) THOPS_INLINE_LAMBDA { return near_border[i]; });
    }
    uint32_t least = UINT32_MAX;
    unroll<kBlock>(
        [&](auto i) THOPS_INLINE_LAMBDA { least = lesser(least, Hazards::excess_of(block[i])); });
    if (pass.hazards.template include_excess<Work>(least)) pass.hazards.report();
  }

  THOPS_INLINE void write(const Line& line, int64_t first, int count, Block& block) const {
    const auto write_with = [&](auto put) THOPS_INLINE_LAMBDA {
      unroll<kBlock>([&](auto i) THOPS_INLINE_LAMBDA {
        if (i < count) put(first + i, block[i]);
      });
    };
    if (sums.memory != nullptr) {
      return write_with([&](int64_t index, Work sum)
                            THOPS_INLINE_LAMBDA { sums.at(line.number, index) = sum; });
    }
    pass.finish(block);
    const int64_t stride = pass.stencil.axes[axis].output_stride;
    with_number_type<Work>(pass.output_dtype, [&](auto element) THOPS_INLINE_LAMBDA {
      auto* target = static_cast<decltype(element)*>(pass.output) + line.output;
      write_with([&](int64_t index, Work sum) THOPS_INLINE_LAMBDA {
        target[index * stride] = to_element<decltype(element)>(sum);
      });
    });
  }
};

// Totals count from the first of the first group's core.
template <class Work>
struct TotalBlock : BoxLevel<Work> {
  THOPS_INLINE void operator()(const Pixel& point) const {
    constexpr int kBlock = LongWindow::kBlock;
    const auto line = this->line_of(point);
    const int64_t index = this->block_of(point);
    Work block[kBlock];
    this->read(line, index * kBlock + this->window.lead(), kBlock, block);
    Work total = -0.0;
    unroll<kBlock>([&](auto i) THOPS_INLINE_LAMBDA { total += block[i]; });
    this->totals.at(line.number, index) = total;
  }
};

template <class Work>
struct SumGroup : BoxLevel<Work> {
  THOPS_INLINE void operator()(const Pixel& point) const {
    constexpr int kBlock = LongWindow::kBlock;
    const auto line = this->line_of(point);
    const int64_t group = this->block_of(point);
    const int64_t first = group * kBlock;
    const auto count = static_cast<int>(lesser<int64_t>(this->results - first, kBlock));
    const LongWindow window = this->window;

    Work head = core_of(line.number, group);
    Work results[kBlock];
    Work block[kBlock];
    // The first round takes the cells that lie between the core and the group's own.
    for (int round = 0; round < 2; ++round) {
      this->read(line, round == 0 ? first + kBlock : first,
                 round == 0 ? window.lead() - kBlock : kBlock, block);
      unroll<kBlock>([&](auto i) THOPS_INLINE_LAMBDA {
        results[kBlock - 1 - i] = head += block[kBlock - 1 - i];
      });
    }
    this->read(line, first + window.size, count - 1, block);
    Work tail = -0.0;
    unroll<kBlock - 1>([&](auto i) THOPS_INLINE_LAMBDA { results[i + 1] += tail += block[i]; });
    this->write(line, first, count, results);
  }

 private:
  THOPS_INLINE Work core_of(int64_t line, int64_t group) const {
    if (this->cores.memory != nullptr) return this->cores.at(line, group);
    Work core = -0.0;
    for (int i = 0; i < this->window.core_blocks(); ++i) core += this->totals.at(line, group + i);
    return core;
  }
};

namespace detail {

// The numbers that the tables of every level hold for one line.
inline int64_t scratch_per_line(LongWindow window, int64_t results) {
  const int64_t groups = ceil_div(results, LongWindow::kBlock);
  const int blocks = window.core_blocks();
  return groups + blocks - 1 +
         (LongWindow::is_long(blocks) ? groups + scratch_per_line({blocks}, groups) : 0);
}

template <class Work, class OnPixels>
void run_box_level(BoxLevel<Work> level, Work* scratch, OnPixels on_pixels) {
  const int64_t lines = level.stencil.axes[level.grid_axis_of_lines()].size;
  const auto new_table = [&](int64_t length) {
    Work* const memory = std::exchange(scratch, scratch + lines * length);
    return level.axis == kX ? LineTable<Work>{memory, length, 1}
                            : LineTable<Work>{memory, 1, lines};
  };
  int64_t& grid_blocks = level.stencil.axes[level.grid_axis_of_blocks()].size;
  const int64_t groups = ceil_div(level.results, LongWindow::kBlock);
  const int blocks = level.window.core_blocks();
  grid_blocks = groups + blocks - 1;
  level.totals = new_table(grid_blocks);
  on_pixels(TotalBlock<Work>{level});
  if (LongWindow::is_long(blocks)) {
    BoxLevel<Work> next = level;
    next.window = {blocks};
    next.results = groups;
    next.cells = level.totals;
    level.cores = next.sums = new_table(groups);
    run_box_level(next, scratch, on_pixels);
  }
  grid_blocks = groups;
  on_pixels(SumGroup<Work>{level});
}

}  // namespace detail

// For a pass along one axis. `on_pixels(functor)` calls it on every pixel of its stencil, and
// `allocate(count)` returns scratch memory. Lines go in batches, or a window far longer than the
// image would take many images of that.
template <class Work, class OnPixels, class Allocate>
void run_long_box(const LinearProblem& pass, OnPixels on_pixels, Allocate allocate) {
  const int axis = pass.long_axis();
  const Axis& along = pass.stencil.axes[axis];
  BoxLevel<Work> level{{},
                       pass,
                       axis,
                       line_starts_of(pass),
                       0,
                       pass.constant<Work>(),
                       {along.window},
                       along.size,
                       {},
                       {},
                       {},
                       {}};
  constexpr int64_t kLeastScratch = 1 << 18;
  const int64_t lines = pass.stencil.pixels() / along.size;
  const int64_t per_line = detail::scratch_per_line(level.window, level.results);
  const int64_t batch =
      std::clamp<int64_t>(greater(pass.stencil.pixels() / 4, kLeastScratch) / per_line, 1, lines);
  Work* const scratch = allocate(batch * per_line);
  for (; level.first_line < lines; level.first_line += batch) {
    level.stencil.axes[level.grid_axis_of_lines()].size = lesser(batch, lines - level.first_line);
    detail::run_box_level(level, scratch, on_pixels);
  }
}

// Completes the adjoint of a long box, for one line. The windows of the positions before the line
// hold ever more of its start, so one running sum serves them all, and likewise after it.
template <class Work>
struct FoldBorderLine : LinearProblem {
  THOPS_INLINE void operator()(const Pixel& start) const {
    const int axis = long_axis();
    const Axis& along = stencil.axes[axis];
    const int64_t line = input_offset(stencil, start);
    for (int end = 0; end < 2; ++end) {
      const int depth = end == 0 ? along.after() : along.before;
      const auto inward = [&](int64_t steps) THOPS_INLINE_LAMBDA {
        return end == 0 ? steps : along.size - 1 - steps;
      };
      // Dividing each term keeps the sum from overflowing.
      double sum = 0;
      double owed = 0;  // to one pixel, by a run of its copies
      int64_t source = stencil.source(axis, inward(-depth));
      for (int step = 0; step < depth; ++step) {
        if (step < along.size) sum += read<Work>(line, inward(step) * along.stride, 0) / divisor;
        owed += sum;
        const int64_t next =
            step + 1 < depth ? stencil.source(axis, inward(step + 1 - depth)) : kNoSource;
        if (next == source) continue;
        Work& total = static_cast<Work*>(output)[start.output + source * along.output_stride];
        total = static_cast<Work>(total + owed);
        owed = 0;
        source = next;
      }
    }
  }
};

}  // namespace thops
