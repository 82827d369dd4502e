#include "cuda/filters/table_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "cuda/primitives/block.h"

namespace thops::cuda {
namespace {

using Extents = std::array<int, kAxes>;

// Of the table that each of a table's cells is made from.
constexpr int kMostStretches = 4;

int64_t cells_of(const Extents& outputs, const Extents& part) {
  int64_t cells = 1;
  for (int a = 0; a < kAxes; ++a) cells *= outputs[a] + part[a] - 1;
  return cells;
}

// The tile with which the whole filter loads and looks up the least.
Extents best_outputs(const Stencil& stencil, const Extents& part, int64_t look_ups) {
  const auto& [z, y, x] = stencil.axes;
  Extents best{};
  double least = INFINITY;
  for (int most_across = 1; most_across <= kSegments; most_across *= 2) {
    const int64_t across = even_part(ceil_div(x.size, kWarpSize), most_across);
    for (int most_deep = 1; across * most_deep <= kSegments; most_deep *= 2) {
      const int64_t height = even_part(y.size, kSegments / across / most_deep);
      const Extents outputs = {static_cast<int>(even_part(z.size, kSegments / across / height)),
                               static_cast<int>(height), static_cast<int>(across * kWarpSize)};
      // Each row starts and ends within a sector.
      double cost =
          4.0 * static_cast<double>(cells_of(outputs, {part[kZ], part[kY], part[kX] + 8})) +
          (4 + static_cast<double>(look_ups) / 4) * kSegments * kWarpSize;
      for (int a = 0; a < kAxes; ++a)
        cost *= static_cast<double>(ceil_div(stencil.axes[a].size, outputs[a]));
      if (cost < least) least = cost, best = outputs;
    }
  }
  return best;
}

// The lengths of the tables, from 1, that make the fewest accesses to shared memory. `halo` is the
// tile's cells for each result.
std::vector<int> choose_lengths(const std::vector<FootprintRun>& runs, double halo) {
  std::map<int, int> counts;
  for (const FootprintRun& run : runs) ++counts[run.length];
  for (int length = 1, longest = counts.rbegin()->first; length <= longest; length *= 2)
    counts.try_emplace(length, 0);
  const std::vector<std::pair<int, int>> lengths(counts.begin(), counts.end());
  const int count = static_cast<int>(lengths.size());
  std::vector<double> costs(count + 1);  // of the runs from each length on, given its table
  std::vector<int> nexts(count);
  for (int i = count - 1; i >= 0; --i) {
    costs[i] = INFINITY;
    double look_ups = 0;
    for (int next = i + 1; next <= count; ++next) {
      look_ups += static_cast<double>(lengths[next - 1].second *
                                      ceil_div(lengths[next - 1].first, lengths[i].first));
      const int64_t stretches = next < count ? ceil_div(lengths[next].first, lengths[i].first) : 0;
      const double cost =
          look_ups + costs[next] + (next < count ? static_cast<double>(stretches + 2) * halo : 0);
      if (stretches <= kMostStretches && cost < costs[i]) costs[i] = cost, nexts[i] = next;
    }
  }
  std::vector<int> chosen;
  for (int i = 0; i < count; i = nexts[i]) chosen.push_back(lengths[i].first);
  return chosen;
}

void append_part(TablePlan& plan, const Extents& corner, const std::vector<FootprintRun>& runs,
                 int cell_bytes) {
  const auto& [depth, height, width] = plan.shape.extents;
  const std::vector<int> lengths =
      choose_lengths(runs, 1.0 * depth * height * width / (kSegments * kWarpSize));
  std::vector<int>& program = plan.program;
  program.insert(program.end(),
                 {corner[kZ], corner[kY], corner[kX], static_cast<int>(lengths.size())});
  for (size_t stage = 0; stage < lengths.size(); ++stage) {
    const int length = lengths[stage];
    const int next = stage + 1 < lengths.size() ? lengths[stage + 1] : INT32_MAX;
    size_t header = 0;
    const auto start_list = [&] { header = program.size(), program.push_back(0); };
    const auto cover = [&](int first, int skipped, int count) {
      for (int start = skipped; start < count; start += length, ++program[header])
        program.push_back((first + lesser(start, count - length)) * cell_bytes);
    };
    start_list();
    for (const FootprintRun& run : runs) {
      if (run.length >= length && run.length < next)
        cover((run.z * height + run.y) * width + run.x, 0, run.length);
    }
    start_list();
    if (next != INT32_MAX) cover(0, length, next);
  }
}

}  // namespace

SegmentShape plan_segments(const Context& context, const Stencil& stencil, int64_t look_ups,
                           int cell_bytes, int64_t more_bytes) {
  // Two blocks or more share a multiprocessor of a large GPU. The segments take some room too.
  const int64_t room =
      lesser(dynamic_shared_limit(context), 100 << 10) - more_bytes - 33 * kSegments;
  Extents part = {stencil.axes[kZ].window, stencil.axes[kY].window, stencil.axes[kX].window};
  for (bool holds_window = true;; holds_window = false) {
    const Extents outputs = best_outputs(stencil, part, look_ups);
    const int64_t cells = round_up(cells_of(outputs, part), kTableChunk) + part[kX];
    const int64_t rows = cells_of(outputs, part) / (outputs[kX] + part[kX] - 1);
    const int listed_columns = rows >= 4 ? outputs[kX] + part[kX] - 1 : 0;
    if (cells * cell_bytes + 16 * rows + int64_t{8} * listed_columns <= room) {
      SegmentShape shape{{}, {}, static_cast<int>(cells), listed_columns, holds_window};
      for (int a = 0; a < kAxes; ++a)
        shape.outputs[a] = outputs[a], shape.extents[a] = outputs[a] + part[a] - 1;
      return shape;
    }
    // The side with the largest share of halo is halved.
    int longest = kX;
    for (const int a : {kY, kZ}) {
      if (int64_t{part[a] - 1} * outputs[longest] > int64_t{part[longest] - 1} * outputs[a])
        longest = a;
    }
    part[longest] = (part[longest] + 1) / 2;
  }
}

TablePlan plan_tables(const Context& context, const Stencil& stencil, Footprint footprint,
                      int cell_bytes) {
  TablePlan plan{
      plan_segments(context, stencil, int64_t{2} * footprint.count, cell_bytes, 0), 0, {}};
  Extents part{};
  for (int a = 0; a < kAxes; ++a) part[a] = plan.shape.extents[a] - plan.shape.outputs[a] + 1;
  std::map<Extents, std::vector<FootprintRun>> parts;
  for (const FootprintRun& run : footprint) {
    for (int x = run.x, length = 0; x < run.x + run.length; x += length) {
      const FootprintRun piece{run.z % part[kZ], run.y % part[kY], x % part[kX],
                               length = lesser(run.x + run.length - x, part[kX] - x % part[kX])};
      parts[{run.z - piece.z, run.y - piece.y, x - piece.x}].push_back(piece);
    }
  }
  plan.parts = static_cast<int>(parts.size());
  for (const auto& [corner, runs] : parts) append_part(plan, corner, runs, cell_bytes);
  return plan;
}

}  // namespace thops::cuda
