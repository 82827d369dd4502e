#pragma once

#include "core/filter/stencil.h"
#include "cpu/runtime.h"

namespace thops::cpu::THOPS_ISA {

// Runs a functor of core/filter on each pixel.
template <class Functor>
void for_each_pixel(const Functor& functor, const PixelSet& set) {
  const Stencil& stencil = functor.stencil;
  const int64_t width = set.counts[kX];
  parallel_for(set.rows(stencil) * width, grain_for(stencil.window_count(), 8192),
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin / width; row * width < end; ++row) {
                   const Pixel start = set.row_start(stencil, row);
                   const int64_t last = lesser(end - row * width, width);
                   for (int64_t x = greater<int64_t>(begin - row * width, 0); x < last; ++x) {
                     functor(set.in_row(start, stencil, x));
                   }
                 }
               });
}

template <class Functor>
void for_each_pixel(const Functor& functor) {
  for_each_pixel(functor, PixelSet(functor.stencil));
}

}  // namespace thops::cpu::THOPS_ISA
