#pragma once

#include "core/filters/stencil.h"
#include "cpu/primitives/simd.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// Runs a functor of core/filters on each pixel.
template <class Functor>
void for_each_pixel(const Functor& functor, const PixelSet& set) {
  const Stencil& stencil = functor.stencil;
  const int64_t width = set.counts[kX];
  const auto visit = [&](const Pixel& start, int64_t x) __attribute__((noinline)) {
    functor(set.in_row(start, stencil, x));
  };
  parallel_for(set.rows(stencil) * width, grain_for(stencil.window_count(), 8192),
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin / width; row * width < end; ++row) {
                   const Pixel start = set.row_start(stencil, row);
                   const int64_t last = lesser(end - row * width, width);
                   int64_t x = greater<int64_t>(begin - row * width, 0);
                   if constexpr (HasInterior<Functor>) {
                     using Lane = typename Functor::Lane;
                     const Range run = {greater(x, stencil.interior(kX).begin),
                                        lesser(last, stencil.interior(kX).end)};
                     if (functor.has_interior() && width == stencil.axes[kX].size &&
                         stencil.is_interior(kZ, start.at[kZ]) &&
                         stencil.is_interior(kY, start.at[kY]) && run.end > run.begin) {
                       for (; x < run.begin; ++x) visit(start, x);
                       // The way must not depend on the run, since it may round differently.
                       for (; x < run.end && run.end - run.begin < kLanes<Lane>; ++x)
                         functor.template interior<Lane>(set.in_row(start, stencil, x));
                       for (; x < run.end; x += kLanes<Lane>) {  // the last vector is moved back
                         functor.template interior<Vector<Lane>>(
                             set.in_row(start, stencil, lesser(x, run.end - kLanes<Lane>)));
                       }
                       x = run.end;
                     }
                   }
                   for (; x < last; ++x) visit(start, x);
                 }
               });
}

template <class Functor>
void for_each_pixel(const Functor& functor) {
  for_each_pixel(functor, PixelSet(functor.stencil));
}

}  // namespace thops::cpu::THOPS_ISA
