#include "cpu/filters/long_sums.h"

#include "cpu/primitives/lane_masks.h"
#include "cpu/primitives/register_transpose.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kBlock = LongWindow::kBlock;

// Phase p gets cell p of the blocks of the first `live` lanes.
template <class Work>
THOPS_INLINE void split_blocks(RowSpan<const Work> blocks, int live, RowSpan<Work> phases) {
  const auto split = [&](auto block_of) THOPS_INLINE_LAMBDA {
    for (int p = 0; p < kBlock; p += kCellLanes<Work>) {
      Vector<Work> columns[kCellLanes<Work>];
      load_transposed<Work>([&](int lane) THOPS_INLINE_LAMBDA { return block_of(lane) + p; },
                            columns);
      unroll<kCellLanes<Work>>([&](auto i)
                                   THOPS_INLINE_LAMBDA { store(phases[p + i], columns[i]); });
    }
  };
  if (live >= kLanes<Work>)
    return split([&](int lane) THOPS_INLINE_LAMBDA { return blocks[lane]; });
  split([&](int lane) THOPS_INLINE_LAMBDA { return blocks[lesser(lane, live - 1)]; });
}

// The inverse, from registers.
template <class Work>
THOPS_INLINE void join_blocks(const Vector<Work> (&phases)[kBlock], int live,
                              RowSpan<Work> blocks) {
  constexpr int kCell = kCellLanes<Work>;
  Vector<Work> parts[kBlock / kCell][kCell];
  unroll<kBlock>([&](auto p) THOPS_INLINE_LAMBDA { parts[p / kCell][p % kCell] = phases[p]; });
  unroll<kBlock / kCell>([&](auto part)
                             THOPS_INLINE_LAMBDA { transpose_cells<Work>(parts[part]); });
  unroll<kLanes<Work>>([&](auto lane) THOPS_INLINE_LAMBDA {
    if (lane >= live) return;
    unroll<kBlock / kCell>([&](auto part) THOPS_INLINE_LAMBDA {
      store(blocks[lane] + part * kCell,
            cell_of<decltype(lane)::value / kCell>(parts[part][lane % kCell]));
    });
  });
}

// Sets each column of `sums` to that of row(0) + row(1) + ... Several chains hide the latency.
template <class Work, class Row>
THOPS_INLINE void add_rows(Work* sums, int64_t width, int count, Row row) {
  for (int64_t x = 0; x < width; x += kGroupLanes<Work>) {
    Vector<Work> chains[kGroupVectors];
    unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA { chains[v] = broadcast<Work>(-0.0); });
    for (int i = 0; i < count; ++i) {
      const Work* const cells = row(i) + x;
      unroll<kGroupVectors>(
          [&](auto v) THOPS_INLINE_LAMBDA { chains[v] += load(cells + v * kLanes<Work>); });
    }
    unroll<kGroupVectors>(
        [&](auto v) THOPS_INLINE_LAMBDA { store(sums + x + v * kLanes<Work>, chains[v]); });
  }
}

template <class Sums, class... Arguments>
std::unique_ptr<Sums> sums_of_cores(LongWindow window, Arguments... arguments) {
  if (!LongWindow::is_long(window.core_blocks())) return nullptr;
  return std::make_unique<Sums>(window.core_blocks(), arguments...);
}

// With one that a line may start in the middle of, and those that the last loads reach.
int most_blocks(int window, int widest) {
  return (widest + window) / kBlock + 4;
}

}  // namespace

template <class Work>
LongSumsAlongX<Work>::LongSumsAlongX(int window, int widest, int spacing, Work divisor)
    : window_{window},
      divisor_(divisor),
      goes_across_rows_(goes_across_rows(window, widest, spacing)),
      phases_(kBlock + 2,
              most_blocks(window, widest) * (goes_across_rows_ ? kLanes<Work> : 1) + 2 * kBlock),
      apart_(2, int64_t{most_blocks(window, widest / spacing)} * kBlock),
      of_cores_(
          sums_of_cores<LongSumsAlongX>(window_, most_blocks(0, widest) + kBlock, 1, Work{1})) {}

template <class Work>
void LongSumsAlongX<Work>::sum(RowSpan<Work> rows, RowSpan<Work> sums, int count, const Band& band,
                               Upcoming next) const {
  const int spacing = band.spacing;
  const int64_t groups = ceil_div(band.width, kBlock);
  const auto lines = [&](int row, int height) {
    return Lines{{rows[row], rows.pitch},
                 {sums[row], sums.pitch},
                 height,
                 band.width,
                 band.x / kBlock,
                 next.from(row, band.first_column - band.x)};
  };
  for (int row = 0; row < count;) {
    if (spacing > 1 || band.x % kBlock != 0) {
      for (int x = 0; x < band.width; x += kBlock) next.fetch(row, x);
      for (int channel = 0; channel < lesser(spacing, band.width); ++channel) {
        sum_apart(rows[row] + channel, sums[row] + channel,
                  static_cast<int>(ceil_div(band.width - channel, spacing)),
                  (band.x + channel) / spacing, spacing);
      }
      ++row;
    } else if (goes_across_rows_ && groups < (count - row) * ceil_div(groups, kLanes<Work>)) {
      const int height = lesser(count - row, kLanes<Work>);
      sum_lines<true>(lines(row, height));
      row += height;
    } else {
      sum_lines<false>(lines(row++, 1));
    }
  }
}

// For a line whose cells are `spacing` apart, or whose `first` result is not the first of a group.
template <class Work>
void LongSumsAlongX<Work>::sum_apart(const Work* cells, Work* sums, int width, int64_t first,
                                     int spacing) const {
  const auto early = static_cast<int>(first % kBlock);
  gather_run(cells, spacing, width + window_.size - 1, apart_[0] + early);
  sum_lines<false>({{apart_[0], 0}, {apart_[1], 0}, 1, early + width, first / kBlock, {}});
  const Work* const results = apart_[1] + early;
  for (int i = 0; i < width; ++i) sums[int64_t{i} * spacing] = results[i];
}

// A result depends on its window alone, so what lies before the first total spoils none that count.
template <class Work>
void LongSumsAlongX<Work>::sum_cores(int groups, int64_t first_group) const {
  const auto early = static_cast<int>(first_group % kBlock);
  of_cores_->template sum_lines<false>(
      {{totals() - early, 0}, {cores() - early, 0}, 1, early + groups, first_group / kBlock, {}});
}

template <class Work>
template <bool AcrossRows>
void LongSumsAlongX<Work>::sum_lines(const Lines& lines) const {
  using V = Vector<Work>;
  // From one block to the next in a phase, and the blocks of a line that a vector has.
  constexpr int64_t kStep = AcrossRows ? kLanes<Work> : 1;
  constexpr int kAtOnce = AcrossRows ? 1 : kLanes<Work>;
  const auto blocks_from = [&]<class T>(RowSpan<T> rows, int block) THOPS_INLINE_LAMBDA {
    return RowSpan<T>{rows.first + int64_t{block} * kBlock, AcrossRows ? rows.pitch : kBlock};
  };
  const int lead = window_.lead();
  const int core_blocks = window_.core_blocks();
  const auto groups = static_cast<int>(ceil_div(lines.width, kBlock));
  const auto blocks = static_cast<int>(ceil_div(lines.width + window_.size - 1, kBlock));
  const RowSpan<Work> phases{phases_[0], phases_.pitch()};
  // That cell of the first block, which may lie in a later one.
  const auto phase_of = [=](int cell) THOPS_INLINE_LAMBDA -> const Work* {
    return phases[cell & (kBlock - 1)] + (cell >> ceil_log2(kBlock)) * kStep;
  };

  const Upcoming next = lines.next;
  for (int block = 0; block < blocks; block += kAtOnce) {
    for (int lane = 0; lane < (AcrossRows ? lines.count : lesser(kAtOnce, blocks - block)); ++lane)
      next.fetch(AcrossRows ? lane : 0, int64_t{AcrossRows ? block : block + lane} * kBlock);
    split_blocks<Work>(blocks_from(lines.cells, block), AcrossRows ? lines.count : blocks - block,
                       {phases.first + block * kStep, phases.pitch});
  }
  const Work* in_block[kBlock];
  for (int p = 0; p < kBlock; ++p) in_block[p] = phase_of(lead + p);
  add_rows(totals(), (groups + core_blocks - 1) * kStep, kBlock,
           [&](int p) THOPS_INLINE_LAMBDA { return in_block[p]; });
  if (of_cores_) {
    sum_cores(groups, lines.first_group);
  } else {
    add_rows(cores(), groups * kStep, core_blocks,
             [first = totals()](int block) THOPS_INLINE_LAMBDA { return first + block * kStep; });
  }

  const Work divisor = divisor_;
  const Work* const first_core = cores();
  for (int group = 0; group < groups; group += kAtOnce) {
    const int64_t at = group * kStep;
    V head = load(first_core + at);
    for (int p = lead - kBlock - 1; p >= 0; --p) head += load(phases[p] + at + kStep);
    V results[kBlock];
    unroll<kBlock>([&](auto i) THOPS_INLINE_LAMBDA {
      results[kBlock - 1 - i] = head += load(phases[kBlock - 1 - i] + at);
    });
    V tail = broadcast<Work>(-0.0);
    unroll<kBlock - 1>([&](auto p) THOPS_INLINE_LAMBDA {
      results[p + 1] += tail += load(in_block[p] + at + core_blocks * kStep);
    });
    if (divisor != 1) unroll<kBlock>([&](auto p) THOPS_INLINE_LAMBDA { results[p] /= divisor; });
    join_blocks<Work>(results, AcrossRows ? lines.count : groups - group,
                      blocks_from(lines.sums, group));
  }
}

template <class Work>
LongSumsAlongY<Work>::LongSumsAlongY(int window, int widest, Work divisor)
    : window_{window},
      divisor_(divisor),
      heads_(kBlock, widest),
      totals_(window_.core_blocks() + 1, widest),
      of_cores_(sums_of_cores<LongSumsAlongY>(window_, widest, Work{1})) {
  const int slots = window_.core_blocks() + 1;
  for (int i = 0; i < 2 * slots; ++i) total_rows_.push_back(totals_[i % slots]);
}

template <class Work>
void LongSumsAlongY<Work>::sum(const Work* const* rows, int64_t index, bool starts, Work* sums,
                               int width, Upcoming next) const {
  const auto place = static_cast<int>(index % kBlock);
  if (starts || place == 0) start_group(rows, index, starts, width);
  const int blocks = window_.core_blocks();
  Work* const tails = total_rows_[index / kBlock % (blocks + 1) + blocks];
  const Work* const heads = heads_[place];
  // The first result of a group has no tail, so there -0 is added to itself.
  const Work* const newest = place == 0 ? tails : rows[window_.size - 1];
  const Work divisor = divisor_;
  const auto result_at = [=](int x) THOPS_INLINE_LAMBDA {
    const Vector<Work> tail = load(tails + x) + load(newest + x);
    store(tails + x, tail);
    const Vector<Work> sum = load(heads + x) + tail;
    return divisor == 1 ? sum : sum / divisor;
  };
  int x = 0;
  for (; x + kLanes<Work> <= width; x += kLanes<Work>) {
    next.fetch(0, x);
    store(sums + x, result_at(x));
  }
  if (x < width) store_first(sums + x, result_at(x), width - x);
}

// Leaves the heads from this result on, and its tail but for the last row.
template <class Work>
void LongSumsAlongY<Work>::start_group(const Work* const* rows, int64_t index, bool starts,
                                       int width) const {
  const auto place = static_cast<int>(index % kBlock);
  const int blocks = window_.core_blocks();
  const int lead = window_.lead();
  Work* const* const totals = total_rows_.data() + index / kBlock % (blocks + 1);
  const auto add_up = [&](Work* sums, const Work* const* first, int count) {
    add_rows(sums, width, count, [=](int i) THOPS_INLINE_LAMBDA { return first[i]; });
  };
  const Work* const* const core_rows = rows + (lead - place);
  if (starts) {
    for (int block = 0; block < blocks; ++block)
      add_up(totals[block], core_rows + int64_t{block} * kBlock, kBlock);
  } else {
    const Work* const with_last_row[] = {totals[blocks - 1], rows[window_.size - 1]};
    add_up(totals[blocks - 1], with_last_row, 2);
  }
  add_up(totals[blocks], core_rows + int64_t{blocks} * kBlock, place - 1);

  Work* const core = heads_[0];
  if (of_cores_) {
    of_cores_->sum(totals, index / kBlock, starts, core, width, {});
  } else {
    add_up(core, totals, blocks);
  }
  const RowSpan<Work> heads{heads_[0], heads_.pitch()};
  for (int x = 0; x < width; x += kGroupLanes<Work>) {
    Vector<Work> chains[kGroupVectors];
    unroll<kGroupVectors>(
        [&](auto v) THOPS_INLINE_LAMBDA { chains[v] = load(core + x + v * kLanes<Work>); });
    for (int cell = lead - 1; cell >= place; --cell) {
      const Work* const cells = rows[cell - place] + x;
      unroll<kGroupVectors>(
          [&](auto v) THOPS_INLINE_LAMBDA { chains[v] += load(cells + v * kLanes<Work>); });
      if (cell >= kBlock) continue;
      unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA {
        store(heads[cell] + x + v * kLanes<Work>, chains[v]);
      });
    }
  }
}

template class LongSumsAlongX<float>;
template class LongSumsAlongX<double>;
template class LongSumsAlongY<float>;
template class LongSumsAlongY<double>;

}  // namespace thops::cpu::THOPS_ISA
