#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "cpu/primitives/slices/rows.h"

// For kernels that read long slices once, in place and in the order of memory, whatever their
// stride. Such a kernel keeps a small state for each slice, and is fed a stretch of it at a time.
namespace thops::cpu::THOPS_ISA {

// Consecutive elements of one slice, at unit stride.
template <class Key>
struct Stretch {
  const Key* bits;
  int64_t start;  // the position of the first
  int64_t count;

  Stretch part(int64_t offset, int64_t most) const {
    return {bits + offset, start + offset, lesser(most, count - offset)};
  }

  template <class Visit>
  THOPS_INLINE void for_each_block(int64_t size, Visit visit) const {
    for (int64_t offset = 0; offset < count; offset += size) visit(part(offset, size));
  }
};

// How many neighbouring slices are read at once.
int slices_per_panel_tile(const SlicePlan& plan, int element_bytes);

// Either threads have panels of their own, or all share one whose slices are cut into parts.
struct PanelSplit {
  int64_t slices;  // in a panel
  int64_t parts;
};

PanelSplit split_into_panels(const SlicePlan& plan, int element_bytes);

// Slices that are read together. Where there are too few to go round, the threads share a panel,
// and each slice is cut into parts. The functions below pass on the caller's `tools`, which are its
// buffers. Other threads get their own, as Tools(tools.task).
template <class Key>
class Panel {
 public:
  Panel(const KeyedSlices<Key>& input, const SliceMemory<Key>& memory)
      : input_(input),
        memory_(memory),
        width_(slices_per_panel_tile(memory.plan, sizeof(Key))),
        tile_(memory) {}

  // With one part, one thread does all the work.
  void place(int64_t first, int64_t slices, int64_t parts);

  int64_t slices() const { return std::ssize(at_); }
  int64_t parts() const { return parts_; }
  SliceOffsets at(int64_t slice) const { return at_[slice]; }

  // A slice is read until it is closed.
  void close(int64_t slice) { is_open_[slice] = 0; }
  bool has_open_slices() const { return std::ranges::count(is_open_, 1) > 0; }

  // Calls body(slice, tools) on the open slices.
  template <class Tools, class Body>
  void for_slices(Tools& tools, const Body& body) const {
    share(slices(), tools, [&](int64_t begin, int64_t end, Tools& own) {
      for (int64_t slice = begin; slice < end; ++slice) {
        if (is_open_[slice] != 0) body(slice, own);
      }
    });
  }

  // Calls visit(slice, part, stretch, tools) for all elements of the open slices. One thread sees
  // all the stretches of a part, in order.
  template <class Tools, class Visit>
  void read(Tools& tools, const Visit& visit) {
    const int64_t tiles = ceil_div(slices(), width_);
    share(tiles * parts_, tools, [&](int64_t begin, int64_t end, Tools& own) {
      RowTile<Key> tile(memory_);
      for (int64_t item = begin; item < end; ++item) {
        const int64_t part = item / tiles;
        read_tile(item % tiles * width_, part, begin == 0 ? tile_ : tile,
                  [&](int64_t slice, Stretch<Key> stretch) { visit(slice, part, stretch, own); });
      }
    });
  }

  // Copies `count` elements from all over a slice.
  void sample(int64_t slice, int64_t count, Key* bits) const;

 private:
  template <class Tools, class Body>
  void share(int64_t items, Tools& tools, const Body& body) const {
    parallel_for(items, parts_ > 1 ? 1 : items, [&](int64_t begin, int64_t end) {
      std::optional<Tools> own;
      body(begin, end, begin == 0 ? tools : own.emplace(tools.task));
    });
  }

  template <class Visit>
  void read_tile(int64_t first, int64_t part, RowTile<Key>& tile, const Visit& visit) const {
    const SlicePlan& plan = memory_.plan;
    int64_t last = lesser(first + width_, slices());
    while (first < last && is_open_[first] == 0) ++first;
    while (first < last && is_open_[last - 1] == 0) --last;
    if (first == last) return;

    const int64_t begin = part * plan.length / parts_;
    const int64_t end = (part + 1) * plan.length / parts_;
    if (plan.stride == 1) {
      for (int64_t slice = first; slice < last; ++slice) {
        for (int64_t start = begin; start < end && is_open_[slice] != 0;) {
          const Segment<Key> segment = input_.segment_at(at_[slice], start);
          const int64_t count = lesser(segment.end, end) - start;
          visit(slice, Stretch<Key>{segment.first + (start - segment.begin), start, count});
          start += count;
        }
      }
      return;
    }
    const int64_t length = place_tile(tile, first, last, end - begin);
    for (int64_t start = begin; start < end; start += length) {
      const int64_t stop = lesser(start + length, end);
      tile.copy(start, stop);
      for (int64_t slice = first; slice < last; ++slice) {
        const Key* bits = tile.row(static_cast<int>(slice - first));
        if (is_open_[slice] != 0) visit(slice, Stretch<Key>{bits, start, stop - start});
      }
    }
  }

  // Readies the tile for slices [first, last), and returns how many positions it takes at a time.
  int64_t place_tile(RowTile<Key>& tile, int64_t first, int64_t last, int64_t positions) const;

  const KeyedSlices<Key>& input_;
  const SliceMemory<Key>& memory_;
  int64_t width_;
  int64_t first_ = 0;
  int64_t parts_ = 1;
  std::vector<SliceOffsets> at_;
  std::vector<uint8_t> is_open_;
  RowTile<Key> tile_;
};

// Each thread that gets panels of its own makes one Worker(task), and calls its run(panel) on each.
template <class Worker, class Task>
void parallel_panels(const Task& task) {
  const SliceMemory memory(task.input);
  const SlicePlan& plan = memory.plan;
  const PanelSplit split = split_into_panels(plan, sizeof *memory.data);
  const int64_t width = split.slices;
  const int64_t grain = grain_for(width * plan.length, kMinSplitRowLength);
  parallel_for(ceil_div(plan.slices, width), grain, [&](int64_t begin, int64_t end) {
    Worker worker(task);
    Panel panel(task.input, memory);
    for (int64_t first = begin * width; first < end * width; first += width) {
      panel.place(first, lesser(width, plan.slices - first), split.parts);
      worker.run(panel);
    }
  });
}

}  // namespace thops::cpu::THOPS_ISA
