// Each run has a lane.
#include "cpu/scans/chunk_of_products.h"

#include <algorithm>
#include <cmath>

#include "cpu/scans/doubles.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using Lanes = Vector<double>;

// The fractions of the higher bases, scaled to about 1, and then two powers of two that make up for
// all the scaling. The first of those rounds only where the second then gives 0.
struct HigherFactors {
  double each[kMaxScanLevels + 2];
  int count = 0;

  HigherFactors(const Bases<RunningProduct>& bases, int levels) {
    int64_t exponent = 0;
    bool are_finite = true;
    for (int level = 1; level < levels; ++level) {
      int own = 0;
      each[count++] = std::frexp(bases.at[level].fraction, &own);
      exponent += bases.at[level].exponent + own;
      are_finite &= std::isfinite(bases.at[level].fraction);
    }
    if (!are_finite || exponent == 0) return;
    constexpr int64_t kFarthest = 2040;
    const auto clamped = static_cast<int>(std::clamp(exponent, -kFarthest, kFarthest));
    // Processors are slow to underflow.
    each[count++] = clamped == -kFarthest ? 0 : std::ldexp(1.0, clamped / 2);
    each[count++] = std::ldexp(1.0, clamped - clamped / 2);
  }
};

// Multiplies `total` by the lanes in turn, and returns what it was before each.
THOPS_INLINE Lanes products_before(Lanes lanes, double& total) {
  Lanes before{};
  unroll<kLanes<double>>([&](auto lane) THOPS_INLINE_LAMBDA {
    before[lane()] = total;
    total *= lanes[lane()];
  });
  return before;
}

THOPS_INLINE void write_runs(const Lanes* prefixes, Lanes run_bases, const HigherFactors& higher,
                             double* results) {
  constexpr int kTogether = 8;
  const auto for_each = [](auto visit) THOPS_INLINE_LAMBDA { unroll<kTogether>(visit); };
  Lanes columns[kScanRadix];
  for (int first = 0; first < kScanRadix; first += kTogether) {
    Lanes held[kTogether];
    for_each([&](auto i) THOPS_INLINE_LAMBDA { held[i] = run_bases * prefixes[first + i]; });
    for (int factor = 0; factor < higher.count; ++factor)
      for_each([&](auto i) THOPS_INLINE_LAMBDA { held[i] *= higher.each[factor]; });
    for_each([&](auto i) THOPS_INLINE_LAMBDA { columns[first + i] = held[i]; });
  }
  store_lanes_as_rows(columns, kScanRadix, results);
}

}  // namespace

std::optional<RunningProduct::State> multiply_chunk(const ScanProblem& problem, const double* cells,
                                                    int count, const Bases<RunningProduct>& bases,
                                                    double* results) {
  constexpr int kTile = kLanes<double> * kScanRadix;
  const auto whole = static_cast<int>(round_up(count, kTile));
  alignas(kVectorBytes) double padded[kScanRadix * kScanRadix];
  if (whole != count) {
    std::fill(std::copy_n(cells, count, padded), padded + whole, 1);
    cells = padded;
  }
  ProductBounds bounds;
  for (int i = 0; i < whole; i += kLanes<double>) bounds.take(load(cells + i));
  if (!bounds.hold_across_lanes()) return std::nullopt;

  const HigherFactors higher(bases, count_scan_levels(problem.input.plan.length));
  double* const target = whole != count ? padded : results;
  double total = 1;
  for (int start = 0; start < whole; start += kTile) {
    Lanes prefixes[kScanRadix + 1];
    Lanes prefix = prefixes[0] = broadcast(1.0);
    for_each_column(cells + start, kScanRadix, 0, kScanRadix,
                    [&](int step, Doubles<double> column)
                        THOPS_INLINE_LAMBDA { prefixes[step + 1] = prefix *= column.parts[0]; });
    const Lanes run_bases = products_before(prefix, total);
    if (results != nullptr)
      write_runs(prefixes + !problem.is_exclusive, run_bases, higher, target + start);
  }
  if (results != nullptr && target != results) std::copy_n(target, count, results);
  return RunningProduct::lift(total, {}, 0);
}

}  // namespace thops::cpu::THOPS_ISA
