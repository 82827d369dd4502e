// A row of results is a weighted sum of shifted rows, one for each tap.
#include <array>
#include <span>
#include <vector>

#include "cpu/filters/number_rows.h"
#include "cpu/filters/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// `row(tap)` gives that tap's row, and `emit(x, sums)` takes each vector of whole groups.
template <class Work, class Row, class Emit>
THOPS_INLINE void sum_rows(Range columns, const Work* weights, int64_t taps, Row row, Emit emit,
                           Upcoming input = {}, Upcoming output = {}) {
  for (int64_t x = columns.begin; x < columns.end; x += kGroupLanes<Work>) {
    input.fetch_group<Work>(x);
    output.fetch_group<Work>(x);
    Vector<Work> sums[kGroupVectors];
    unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA { sums[v] = broadcast<Work>(-0.0); });
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Vector<Work> weight = broadcast(weights[tap]);
      const Work* source = row(tap) + x;
      unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA {
        sums[v] = fused_multiply_add(weight, load(source + v * kLanes<Work>), sums[v]);
      });
    }
    unroll<kGroupVectors>([&](auto v) THOPS_INLINE_LAMBDA { emit(x + v * kLanes<Work>, sums[v]); });
  }
}

template <class Work>
THOPS_INLINE auto into(Work* target) {
  return [target](int64_t x, Vector<Work> sums) THOPS_INLINE_LAMBDA { store(target + x, sums); };
}

Upcoming input_row(const LinearProblem& problem, const Band& band, int64_t y) {
  const Axis& along_z = problem.stencil.axes[kZ];
  return {
      problem.stencil, problem.input, width_of(problem.dtype), band, band.z + along_z.after(), y};
}

// The last sum, which gives the results of row y. Whole groups of the commonest types go straight
// to the output, and the rest by way of `spare`.
template <class Work>
void finish_row(const LinearProblem& problem, const Band& band, int64_t y, const Work* weights,
                std::span<const Work* const> rows, Work* spare, Upcoming input) {
  const int64_t offset = band.output_row(problem.stencil, y);
  const Upcoming output(problem.output, band.output_row(problem.stencil, y + 1),
                        width_of(problem.output_dtype));
  const auto divisor = static_cast<Work>(problem.divisor);
  const auto finish = [&](Range columns, auto emit) THOPS_INLINE_LAMBDA {
    sum_rows(
        columns, weights, std::ssize(rows),
        [rows](int64_t tap) THOPS_INLINE_LAMBDA { return rows[tap]; },
        [=](int64_t x, Vector<Work> sums)
            THOPS_INLINE_LAMBDA { emit(x, divisor == 1 ? sums : sums / divisor); },
        input, output);
  };
  int direct = band.width / kGroupLanes<Work> * kGroupLanes<Work>;
  if (problem.output_dtype == kWorkDType<Work>) {
    finish({0, direct}, into(static_cast<Work*>(problem.output) + offset));
  } else if constexpr (std::is_same_v<Work, float>) {
    if (problem.output_dtype != DType::UInt8) direct = 0;
    finish({0, direct}, [target = static_cast<uint8_t*>(problem.output) + offset](
                            int64_t x, Vector<float> values)
                            THOPS_INLINE_LAMBDA { store_saturated(target + x, values); });
  } else {
    direct = 0;
  }
  if (direct == band.width) return;
  finish({direct, band.width}, into(spare));
  store_numbers(problem, offset + direct, 0, spare + direct, 0, 1, band.width - direct);
}

// The weights of a dense filter that are not zero, in the order of its sum.
template <class Work>
struct DenseTaps {
  std::vector<Work> weights;
  std::vector<std::array<int, kAxes>> places;

  explicit DenseTaps(const LinearProblem& problem) {
    const auto& [along_z, along_y, along_x] = problem.stencil.axes;
    for (int z = 0; z < along_z.window; ++z) {
      for (int x = 0; x < along_x.window; ++x) {
        for (int y = 0; y < along_y.window; ++y) {
          const Work weight =
              problem.weights_of<Work>(0)[(z * along_y.window + y) * along_x.window + x];
          if (weight == 0) continue;
          weights.push_back(weight);
          places.push_back({z, y, x});
        }
      }
    }
  }
};

template <class Work>
class DenseWorker {
 public:
  DenseWorker(const LinearProblem& problem, const DenseTaps<Work>& taps, int width)
      : problem_(problem),
        taps_(taps),
        ring_(problem.stencil, problem.stencil.axes[kZ].window, width),
        sums_(1, width),
        rows_(taps.places.size()) {}

  void operator()(const Band& band) {
    const int64_t first_z = band.z - problem_.stencil.axes[kZ].before;
    const auto load = [&](Work* row, int64_t plane, int64_t y) {
      load_numbers(row, 0, problem_, band.image.input, band, {first_z + plane, y},
                   static_cast<Work>(problem_.value));
      if (problem_.hazards.kind != Hazards::Kind::None)
        watch_for_hazards(problem_.hazards, row, band.cells);
    };
    ring_.slide(band, load, [&](int64_t y) {
      for (size_t i = 0; i < rows_.size(); ++i) {
        const auto& place = taps_.places[i];
        rows_[i] = ring_.row(place[kZ], place[kY]) + place[kX];
      }
      finish_row<Work>(problem_, band, y, taps_.weights.data(), rows_, sums_[0],
                       input_row(problem_, band, y + problem_.stencil.axes[kY].after() + 1));
    });
  }

 private:
  const LinearProblem& problem_;
  const DenseTaps<Work>& taps_;
  WindowRing<Work> ring_;
  Rows<Work> sums_;
  std::vector<const Work*> rows_;
};

template <class Work>
bool filter_dense(const LinearProblem& problem) {
  const auto& [z, y, x] = problem.stencil.axes;
  const int width = band_width<Work>(problem.stencil, int64_t{y.window} * z.window);
  if (!WindowRing<Work>::fits(problem.stencil, z.window, width)) return false;
  const DenseTaps<Work> taps(problem);
  for_each_band(problem.stencil, width, problem.stencil.window_count(),
                [&] { return DenseWorker<Work>(problem, taps, width); });
  return true;
}

}  // namespace

bool dense_by_rows(const LinearProblem& problem) {
  return problem.works_in_double ? filter_dense<double>(problem) : filter_dense<float>(problem);
}

}  // namespace thops::cpu::THOPS_ISA
