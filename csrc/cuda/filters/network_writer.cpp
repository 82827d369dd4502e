#include "cuda/filters/network_writer.h"

#include <array>
#include <map>
#include <optional>
#include <vector>

namespace thops::cuda {
namespace {

using Position = std::array<int, kAxes>;

struct Rectangle {
  int y;
  int x;
  int rows;
  int columns;
};

bool is_median_of_nine(const NetworkShape& shape) {
  return shape.axes[kY].window == 3 && shape.axes[kX].window == 3 && shape.rule.count == 9 &&
         shape.rule.full_rank() == 4;
}

int results_sharing(int window, int other_window) {
  if (window > 1 && other_window > 1) return 2;
  return window > 15 ? 4 : (window > 2 ? 2 : 1);
}

// A value is the number of the step that makes it.
struct Step {
  enum class Kind : uint8_t { Load, Least, Most, Rest } kind;
  // Rest is the sum of all but the last two operands, less those. Where it has only three, it is
  // the larger of the first two, and the third is the smaller.
  std::vector<int> operands;
  Position cell{};
};

class Network {
 public:
  std::vector<Step> steps;
  std::vector<int> results;  // in row-major order

  explicit Network(const NetworkShape& shape)
      : results(static_cast<size_t>(shape.rows()) * shape.columns()), shape_(shape) {
    if (is_median_of_nine(shape)) {
      take_medians_of_triples();
      return;
    }
    const auto below = static_cast<int>(shape.rule.full_rank());
    descend({0, 0, shape.rows(), shape.columns()},
            {{}, below, static_cast<int>(shape.rule.count) - 1 - below}, {});
  }

 private:
  using Kind = Step::Kind;

  struct Candidates {
    std::vector<int> held;
    int below;  // the result, of the elements that are held or still to come
    int above;
  };

  int add(Step step) {
    steps.push_back(std::move(step));
    return static_cast<int>(steps.size()) - 1;
  }

  bool is_in_every_window(Rectangle group, Position cell) const {
    const int height = shape_.axes[kY].window;
    const int width = shape_.axes[kX].window;
    for (int y = cell[kY] - group.y; y > cell[kY] - group.y - group.rows; --y) {
      for (int x = cell[kX] - group.x; x > cell[kX] - group.x - group.columns; --x) {
        if (y < 0 || y >= height || x < 0 || x >= width) return false;
        if (!shape_.footprint.empty() && shape_.footprint[(cell[kZ] * height + y) * width + x] == 0)
          return false;
      }
    }
    return true;
  }

  // The candidates have seen the cells that the windows of the `parent` group have in common.
  void descend(Rectangle group, Candidates candidates, std::optional<Rectangle> parent) {
    for (int z = 0; z < shape_.axes[kZ].window; ++z) {
      for (int y = group.y; y < group.y + shape_.axes[kY].window; ++y) {
        for (int x = group.x; x < group.x + shape_.axes[kX].window; ++x) {
          if (!is_in_every_window(group, {z, y, x})) continue;
          if (parent && is_in_every_window(*parent, {z, y, x})) continue;
          candidates.held.push_back(add({Kind::Load, {}, {z, y, x}}));
          forget(candidates);
        }
      }
    }
    if (group.rows == 1 && group.columns == 1) {
      results[group.y * shape_.columns() + group.x] = candidates.held[0];
      return;
    }
    const Rectangle whole = group;
    const bool halves_rows = group.rows > group.columns;
    (halves_rows ? group.rows : group.columns) /= 2;
    descend(group, candidates, whole);
    (halves_rows ? group.y : group.x) += halves_rows ? group.rows : group.columns;
    descend(group, candidates, whole);
  }

  void forget(Candidates& candidates) {
    auto& [held, below, above] = candidates;
    const int count = static_cast<int>(held.size());
    const bool drops_least = count > above + 1;
    const bool drops_most = count > below + 1;
    const int half = drops_least && drops_most ? count / 2 : 0;
    for (int i = 0; i < half; ++i) order(held[i], held[count - 1 - i]);
    for (int i = 1; drops_least && i < count - half; ++i) order(held[0], held[i]);
    for (int i = count - 2; drops_most && i >= half; --i) order(held[i], held[count - 1]);
    if (drops_most) held.pop_back(), --above;
    if (drops_least) held.erase(held.begin()), --below;
  }

  void order(int& low, int& high) {
    const int least = add({Kind::Least, {low, high}});
    high = add({Kind::Rest, {low, high, least}});
    low = least;
  }

  std::array<int, 3> sorted(int a, int b, int c) {
    const int least = add({Kind::Least, {a, b, c}});
    const int most = add({Kind::Most, {a, b, c}});
    return {least, add({Kind::Rest, {a, b, c, least, most}}), most};
  }

  // As median_of_triples does (Paeth, 1990). Hopper compares three numbers in one instruction.
  void take_medians_of_triples() {
    std::vector<std::array<int, 3>> rows;
    for (int y = 0; y < shape_.rows() + 2; ++y) {
      const auto cell = [&](int x) { return add({Kind::Load, {}, {0, y, x}}); };
      const int left = cell(0);
      const int middle = cell(1);
      rows.push_back(sorted(left, middle, cell(2)));
      if (y < 2) continue;
      const auto [a, b, c] = std::array{rows[y - 2], rows[y - 1], rows[y]};
      const int low = add({Kind::Most, {a[0], b[0], c[0]}});
      const int high = add({Kind::Least, {a[2], b[2], c[2]}});
      results[y - 2] = sorted(low, sorted(a[1], b[1], c[1])[1], high)[1];
    }
  }

  const NetworkShape& shape_;
};

// One block of PTX, which NVRTC passes on unread. As C++ it would take four times as long to
// compile.
class PtxWriter {
 public:
  PtxWriter(const NetworkShape& shape, const Network& network)
      : shape_(shape), network_(network), bytes_(greater(width_of(shape.dtype), 4)) {}

  std::string text() {
    const std::vector<Step>& steps = network_.steps;
    // The smaller side of a comparison is made only if something else needs it.
    is_needed_.resize(steps.size());
    for (const int result : network_.results) is_needed_[result] = true;
    for (size_t i = steps.size(); i-- > 0;) {
      const std::vector<int>& operands = steps[i].operands;
      const size_t used = is_pair(steps[i]) ? 2 : operands.size();
      for (size_t j = 0; is_needed_[i] && j < used; ++j) is_needed_[operands[j]] = true;
    }
    for (int i = 0; i < std::ssize(steps); ++i) {
      if (is_needed_[i]) write(i, steps[i]);
    }
    std::string outputs;
    for (int i = 0; i < std::ssize(network_.results); ++i) {
      emit("mov.b" + bits(), {'%' + std::to_string(i), name(network_.results[i])});
      outputs += std::string(i > 0 ? ", " : "") + (bytes_ == 8 ? "\"=l\"" : "\"=r\"") +
                 "(results[" + std::to_string(i) + "])";
    }
    return "  static __device__ __forceinline__ void select(uint32_t corner, uint32_t plane_bytes, "
           "uint32_t one, uint32_t minus_one, Rule::Cell* results) {\n    asm volatile(\"{ .reg "
           ".b" +
           bits() + " v<" + std::to_string(steps.size()) + ">, c<" + std::to_string(cell_count_) +
           ">; .reg .b32 plane;\"\n" + body_ + "      \"}\" : " + outputs +
           R"( : "r"(corner), "r"(plane_bytes), "r"(one), "r"(minus_one) : "memory");)" + "\n  }\n";
  }

 private:
  enum Input : uint8_t { kCorner, kPlaneBytes, kOne, kMinusOne };

  static bool is_pair(const Step& step) {
    return step.kind == Step::Kind::Rest && step.operands.size() == 3;
  }

  std::string input(Input which) const {
    return '%' + std::to_string(network_.results.size() + which);
  }
  std::string bits() const { return std::to_string(8 * bytes_); }

  std::string name(int value) const {
    const Step& step = network_.steps[value];
    if (step.kind != Step::Kind::Load) return 'v' + std::to_string(value);
    return 'c' + std::to_string(packs_.at(pack_of(step.cell)) + step.cell[kX] % pack_cells());
  }

  int pack_cells() const { return lesser(shape_.columns(), 16 / bytes_); }

  Position pack_of(Position cell) const {
    cell[kX] -= cell[kX] % pack_cells();
    return cell;
  }

  void emit(const std::string& instruction, const std::vector<std::string>& operands) {
    body_ += "      \"" + instruction;
    for (const std::string& operand : operands)
      body_ += (&operand == operands.data() ? " " : ", ") + operand;
    body_ += ";\"\n";
  }

  void load(Position pack) {
    if (!packs_.try_emplace(pack, cell_count_).second) return;
    std::string targets;
    for (int i = 0; i < pack_cells(); ++i)
      targets += (i > 0 ? ", c" : "{c") + std::to_string(cell_count_++);
    emit("mad.lo.u32", {"plane", input(kPlaneBytes), std::to_string(pack[kZ]), input(kCorner)});
    emit(
        "ld.shared" + (pack_cells() > 1 ? ".v" + std::to_string(pack_cells()) : "") + ".b" + bits(),
        {targets + '}',
         "[plane + " + std::to_string((pack[kY] * shape_.pitch + pack[kX]) * bytes_) + ']'});
  }

  void compare(bool wants_most, const std::string& target, const std::string& a,
               const std::string& b) {
    const std::string side = wants_most ? "max" : "min";
    const std::string sign = is_unsigned(shape_.dtype) ? ".u" : ".s";
    if (width_of(shape_.dtype) > 2) return emit(side + sign + bits(), {target, a, b});
    if (shape_.architecture >= 90) return emit(side + sign + "16x2", {target, a, b});
    emit('v' + side + '2' + sign + "32" + sign + "32" + sign + "32", {target, a, b, a});
  }

  // Comparisons run at half rate, and leave the multipliers idle. So most sums go there, with
  // factors that the compiler does not know. Their carries between the lanes cancel.
  void write(int value, const Step& step) {
    if (step.kind == Step::Kind::Load) return load(pack_of(step.cell));
    const std::string target = name(value);
    const std::vector<int>& operands = step.operands;
    const bool multiplies =
        is_pair(step) && bytes_ == 4 && is_needed_[operands.back()] && pairs_++ % 3 < 2;
    const bool compares = step.kind != Step::Kind::Rest || (is_pair(step) && !multiplies);
    const size_t count = is_pair(step) && compares ? 2 : operands.size();
    for (size_t i = 1; i < count; ++i) {
      const std::string so_far = i == 1 ? name(operands[0]) : target;
      if (compares) {
        compare(step.kind != Step::Kind::Least, target, so_far, name(operands[i]));
      } else if (multiplies) {
        emit("mad.lo.u32",
             {target, name(operands[i]), input(i <= count / 2 ? kOne : kMinusOne), so_far});
      } else {
        emit("xor.b" + bits(), {target, so_far, name(operands[i])});
      }
    }
  }

  const NetworkShape& shape_;
  const Network& network_;
  int bytes_;  // of a cell
  std::vector<bool> is_needed_;
  std::map<Position, int> packs_;  // the number of each one's first cell
  int cell_count_ = 0;
  int pairs_ = 0;
  std::string body_;
};

}  // namespace

int NetworkShape::rows() const {
  return is_median_of_nine(*this) ? 8 : results_sharing(axes[kY].window, axes[kX].window);
}

int NetworkShape::columns() const {
  return is_median_of_nine(*this) ? 1 : results_sharing(axes[kX].window, axes[kY].window);
}

std::string write_network(const NetworkShape& shape) {
  const Network network(shape);
  return PtxWriter(shape, network).text();
}

}  // namespace thops::cuda
