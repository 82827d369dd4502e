#pragma once

#include <vector>

#include "core/filters/rank.h"
#include "cpu/filters/passes.h"

// Separable searches for the first element of each window, in row-major order, that has some
// property. It is in the first of the window's rows that has one.
namespace thops::cpu::THOPS_ISA {

// Cuts windows to the positions where elements first appear, in the same order.
inline Stencil without_repeats(const Stencil& given) {
  if (!is_periodic(given.border)) return with_windows_clipped(given);
  Stencil stencil = given;
  for (Axis& axis : stencil.axes) {
    const int64_t period = period_of(stencil.border, axis.size);
    axis.window = static_cast<int>(lesser<int64_t>(axis.window, period));
    axis.before %= axis.window;
  }
  return stencil;
}

// The passes go from the last axis to the first, and meet in images of cells. `search` has flags
// for whether it `is_first_pass` and `is_last_pass`.
template <class Steps, class Search>
void run_ordered_passes(Search search) {
  using Cell = typename Steps::Cell;
  const Stencil stencil = without_repeats(search.stencil);
  const auto& [z, y, x] = stencil.axes;
  std::vector<AxisSet> passes = {1U << kX | 1U << kY};
  if (Steps::needs_own_pass_along_y(stencil)) passes = {1U << kX, 1U << kY};
  if (z.window > 1 && y.window == 1 && x.window == 1) passes.clear();
  if (z.window > 1) passes.push_back(1U << kZ);

  void* const output = search.output;
  Buffer<Cell> images[2];
  for (size_t i = 0; i < passes.size(); ++i) {
    search.is_first_pass = i == 0;
    search.is_last_pass = i + 1 == passes.size();
    search.stencil = stencil.pass(passes[i], search.is_first_pass);
    if (!search.is_last_pass) images[i].reserve(stencil.pixels());
    search.output = search.is_last_pass ? output : images[i].data();
    run_pass(Pass<Steps, Search>(search), sizeof(Cell));
    search.input = search.output;
  }
}

}  // namespace thops::cpu::THOPS_ISA
