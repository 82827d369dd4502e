#pragma once

#include <memory>
#include <vector>

#include "core/filters/long_window.h"
#include "cpu/filters/sweep.h"

// The two steps of a sweep for the long windows of a box filter, in the order of long_window.h.
namespace thops::cpu::THOPS_ISA {

// Each lane of a vector sums a group. The cells are first transposed into sixteen *phases*, one for
// each place in a block, so that all the rest is whole loads and additions.
template <class Work>
class LongSumsAlongX {
 public:
  // Whether the lanes take the same group of several rows, rather than several groups of one.
  static bool goes_across_rows(int window, int64_t width, int spacing) {
    return spacing == 1 && width <= 2 * kBlock * kLanes<Work> &&
           !LongWindow::is_long(LongWindow{window}.core_blocks());
  }

  LongSumsAlongX(int window, int widest, int spacing, Work divisor);

  // Reads the rows and writes the sums up to the end of a block.
  void sum(RowSpan<Work> rows, RowSpan<Work> sums, int count, const Band& band,
           Upcoming next) const;

 private:
  static constexpr int kBlock = LongWindow::kBlock;

  struct Lines {
    RowSpan<const Work> cells;
    RowSpan<Work> sums;
    int count;
    int width;
    int64_t first_group;
    Upcoming next;
  };

  template <bool AcrossRows>
  void sum_lines(const Lines& lines) const;
  void sum_cores(int groups, int64_t first_group) const;
  void sum_apart(const Work* cells, Work* sums, int width, int64_t first, int spacing) const;

  Work* totals() const { return phases_[kBlock] + kBlock; }
  Work* cores() const { return phases_[kBlock + 1] + kBlock; }

  LongWindow window_;
  Work divisor_;
  bool goes_across_rows_;
  Rows<Work> phases_;  // and then the totals and the cores
  Rows<Work> apart_;   // the cells and the sums of a line that has to be moved first
  std::unique_ptr<LongSumsAlongX> of_cores_;
};

// Goes down a band a row at a time, and keeps the heads of the current group.
template <class Work>
class LongSumsAlongY {
 public:
  LongSumsAlongY(int window, int widest, Work divisor);

  // The sum of the `rows` of result `index`. Unless it `starts`, it follows the one before.
  void sum(const Work* const* rows, int64_t index, bool starts, Work* sums, int width,
           Upcoming next) const;

 private:
  static constexpr int kBlock = LongWindow::kBlock;

  void start_group(const Work* const* rows, int64_t index, bool starts, int width) const;

  LongWindow window_;
  Work divisor_;
  Rows<Work> heads_;
  Rows<Work> totals_;  // a ring of the core's, and of the next block's so far, which is the tail
  std::vector<Work*> total_rows_;  // twice around that ring
  std::unique_ptr<LongSumsAlongY> of_cores_;
};

}  // namespace thops::cpu::THOPS_ISA
