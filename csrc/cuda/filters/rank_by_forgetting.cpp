// Small windows, by forgetful selection. Once more elements are held than can lie above the result,
// the smallest of them is not the result, and likewise the largest. Neighbouring windows take the
// elements that they have in common first, and go on from what is left of those in no order
// (Perrot, Domas and Couturier, 2014; Salvador and others, 2018).
#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "cuda/filters/bricks.h"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kMaxElements = 81;

// Results that share work, from `y` and `x` on.
struct Group {
  int y;
  int x;
  int rows;
  int columns;
};

// Writes the function `select` of generated/forget_in_tile.cuh.
class NetworkWriter {
 public:
  NetworkWriter(const Arrangement& arrangement, const WindowRank& rule, Group whole)
      : axes_(arrangement.axes), whole_(whole) {
    const auto below = static_cast<int>(rule.full_rank());
    descend(whole, {{}, below, static_cast<int>(rule.count) - 1 - below}, {0, 0, 0, 0});
  }

  std::string text() {
    // Only the sides of comparisons that a result depends on are written.
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      if (is_needed_[step->low] || is_needed_[step->low + 1])
        is_needed_[step->a] = is_needed_[step->b] = true;
    }
    std::string text =
        "  using Cell = Rule::Cell;\n  using Pack = Neighbours<Cell, kGroupX>;\n"
        "  static __device__ __forceinline__ void select(const Rule& rule, const Cell* corner, "
        "int plane_pitch, Cell (*results)[kGroupX]) {\n";
    int pairs = 0;
    for (const Step& step : steps_) {
      const std::string operands = use(step.a, text) + ", " + use(step.b, text) + ");\n";
      const std::string low = name(step.low);
      const bool has_low = is_needed_[step.low];
      if (has_low) text += "    const Cell " + low + " = Rule::pick<false>(" + operands;
      if (!is_needed_[step.low + 1]) continue;
      // This share keeps the multipliers as busy as the comparators.
      const bool multiplies = has_low && pairs++ % 6 < dev_knob("DEV_MUL", 3);
      text += "    const Cell " + name(step.low + 1) + " = " +
              (multiplies ? "rule.other_than(" + low + ", " : "Rule::pick<true>(") + operands;
    }
    for (const auto& [target, value] : results_)
      text += "    " + target + " = " + use(value, text) + ";\n";
    return text + "  }\n";
  }

 private:
  // The two sides of a comparison are `low` and the value after it.
  struct Step {
    int a;
    int b;
    int low;
  };

  struct Candidates {
    std::vector<int> held;
    int below;  // of the elements that are held or still to come
    int above;
  };

  // `taken` has the cells of every plane that the candidates have seen.
  void descend(Group group, Candidates candidates, Group taken) {
    const Group common = {group.y + group.rows - 1, group.x + group.columns - 1,
                          axes_[kY].window - group.rows + 1, axes_[kX].window - group.columns + 1};
    for (int z = 0; z < axes_[kZ].window; ++z) {
      for (int y = common.y; y < common.y + common.rows; ++y) {
        for (int x = common.x; x < common.x + common.columns; ++x) {
          if (y >= taken.y && y < taken.y + taken.rows && x >= taken.x &&
              x < taken.x + taken.columns)
            continue;
          candidates.held.push_back(new_value());
          cells_[candidates.held.back()] = {z, y, x};
          forget(candidates);
        }
      }
    }
    if (group.rows == 1 && group.columns == 1) {
      is_needed_[candidates.held[0]] = true;
      results_["results[" + std::to_string(group.y) + "][" + std::to_string(group.x) + "]"] =
          candidates.held[0];
      return;
    }
    const bool halves_rows = group.rows > group.columns;
    (halves_rows ? group.rows : group.columns) /= 2;
    descend(group, candidates, common);
    halves_rows ? group.y += group.rows : group.x += group.columns;
    descend(group, candidates, common);
  }

  void forget(Candidates& candidates) {
    auto& [held, below, above] = candidates;
    const int count = static_cast<int>(held.size());
    const bool drops_least = count > above + 1;
    const bool drops_most = count > below + 1;
    if (!drops_least && !drops_most) return;
    const int half = drops_least && drops_most ? count / 2 : 0;
    for (int i = 0; i < half; ++i) order(held[i], held[count - 1 - i]);
    for (int i = 1; drops_least && i < count - half; ++i) order(held[0], held[i]);
    for (int i = count - 2; drops_most && i >= half; --i) order(held[i], held[count - 1]);
    if (drops_most) held.pop_back(), --above;
    if (drops_least) held.erase(held.begin()), --below;
  }

  void order(int& low, int& high) {
    steps_.push_back({low, high, new_value()});
    low = steps_.back().low;
    high = new_value();
  }

  int new_value() {
    is_needed_.push_back(false);
    return static_cast<int>(is_needed_.size()) - 1;
  }

  static std::string name(int value) { return 'v' + std::to_string(value); }

  // A cell is loaded where it is first used, which keeps it out of the registers until then.
  std::string use(int value, std::string& text) {
    const auto found = cells_.find(value);
    if (found == cells_.end()) return name(value);
    const auto [z, y, x] = found->second;
    const int first = x / whole_.columns * whole_.columns;
    const auto [pack, is_new] =
        packs_.try_emplace({z, y, first}, 'p' + std::to_string(packs_.size()));
    if (is_new) {
      text += "    const Pack " + pack->second + " = *reinterpret_cast<const Pack*>(corner + " +
              std::to_string(z) + " * plane_pitch + " + std::to_string(y) + " * kPitch + " +
              std::to_string(first) + ");\n";
    }
    return pack->second + ".at[" + std::to_string(x - first) + ']';
  }

  const Axis* axes_;
  Group whole_;
  std::vector<Step> steps_;
  std::vector<bool> is_needed_;
  std::map<int, std::array<int, kAxes>> cells_;
  std::map<std::array<int, kAxes>, std::string> packs_;
  std::map<std::string, int> results_;
};

Group group_for(const Arrangement& arrangement) {
  const int rows = arrangement.axes[kY].window;
  const int columns = arrangement.axes[kX].window;
  if (rows > 1 && columns > 1) return {0, 0, 2, 2};
  const auto shared_by = [](int window) { return window > 15 ? 4 : (window > 2 ? 2 : 1); };
  return {0, 0, shared_by(rows), shared_by(columns)};
}

}  // namespace

bool rank_by_forgetting(Context& context, const RankProblem& problem) {
  const auto arrangement = Arrangement::of(problem.stencil, windowed_axes(problem.stencil));
  const int64_t count = problem.rule.count;
  if (!arrangement || count > kMaxElements) return false;
  const int bytes = width_of(problem.dtype);
  const int lanes = bytes <= 2 ? 2 : 1;
  const Group group = group_for(*arrangement);
  // A longer run spreads the cost of finding its place, but is more code to compile.
  const int run = count <= 9 ? dev_knob("DEV_RUN", 4) : group.rows;
  const double cost = 10 + static_cast<double>(count * count) / 4;
  const auto layout = remembered(context, *arrangement, "forgetting " + std::to_string(bytes), [&] {
    return choose_tile(context, *arrangement,
                       {.input_bytes = bytes,
                        .cell_bytes = greater(bytes, 4),
                        .lanes = lanes,
                        .registers = bytes == 8 || count > 49 ? 128 : 64,
                        .longest_run = run,
                        .shortest_run = run,
                        .extra_bytes = [](const TileLayout&) { return 0; },
                        .cost =
                            [&](const TileLayout& tile) {
                              return cost * tile.slots * tile.depth * tile.height * tile.width;
                            }});
  });
  if (!layout) return false;

  GeneratedFilter filter("forget_in_tile", "NetworkArguments");
  describe_tile(filter, *arrangement, *layout, dev_knob("DEV_FLIGHT", 16));
  filter.set_type("Rule",
                  instance_of("ExactKeys", {type_name(problem.dtype),
                                            problem.dtype == DType::Bool ? "true" : "false"}));
  filter.set("kGroupY", group.rows);
  filter.set("kGroupX", group.columns);
  filter.set("kRank", problem.rule.full_rank());
  filter.set("kDev", dev_knob("DEV_MUL", 3));  // DEV
  const NetworkArguments arguments{
      make_bricks(*arrangement, *layout, problem.input, problem.output, problem.value_bits),
      Divisor(layout->height / run), UINT32_MAX};
  filter.launch(context, count_tiles(*arrangement, *layout, lanes), layout->block, &arguments,
                [&] { return NetworkWriter(*arrangement, problem.rule, group).text(); });
  return true;
}

}  // namespace thops::cuda
