#pragma once

#include <algorithm>

#include "cpu/filters/band.h"

namespace thops::cpu::THOPS_ISA {

// Calls convert_vector(i) on vectors that cover `count` elements, a vector or more. The last is
// moved back to end with them.
template <class T, class ConvertVector>
THOPS_INLINE void for_each_vector(int64_t count, ConvertVector convert_vector) {
  const int64_t last = count - kLanes<T>;
  for (int64_t i = 0; i < last; i += kLanes<T>) {
    convert_vector(i);
    asm("");  // or a plain copy becomes a call to memmove, which is slow to start
  }
  convert_vector(last);
}

// With a constant step, as for mirrors and channels, the compiler finds shuffles.
template <class Element>
__attribute__((noinline)) void gather_run(const Element* __restrict source, int64_t step, int count,
                                          Element* __restrict target) {
  const auto with_step = [&](int64_t constant) THOPS_INLINE_LAMBDA {
#pragma omp simd
    for (int i = 0; i < count; ++i) target[i] = source[i * constant];
  };
  if (step == -1) return with_step(-1);
  if (step == 0) return with_step(0);
  if (step == 2) return with_step(2);
  if (step == 3) return with_step(3);
  if (step == 4) return with_step(4);
  for (int i = 0; i < count; ++i) target[i] = source[i * step];
}

// Copies the band's runs in each row, by small vectors. The last of a run is moved back to end with
// it.
template <class Bits>
__attribute__((noinline)) void copy_border_runs(const Band& band, Bits* rows, int64_t pitch,
                                                int count) {
  constexpr int kCount = lesser<int>(Band::kShortestRun, 16 / sizeof(Bits));
  constexpr int kBytes = kCount * sizeof(Bits);
  for (int i = 0; i < band.run_count; ++i) {
    const Band::Run run = band.runs[i];
    const auto copy_with = [&](auto read) THOPS_INLINE_LAMBDA {
      for (int next = 0; next < run.length; next += kCount) {
        const int at = lesser(next, run.length - kCount);
        for (int row = 0; row < count; ++row)
          store(rows + row * pitch + run.to + at,
                read(rows + row * pitch + run.from + at * run.step));
      }
    };
    if (run.step > 0) {
      copy_with([](const Bits* first) THOPS_INLINE_LAMBDA { return load<Bits, kBytes>(first); });
    } else if (run.step == 0) {
      copy_with([](const Bits* only)
                    THOPS_INLINE_LAMBDA { return Vector<Bits, kBytes>{} + *only; });
    } else {
      copy_with([](const Bits* last) THOPS_INLINE_LAMBDA {
        return swap_lanes<kCount - 1>(load<Bits, kBytes>(last - (kCount - 1)));
      });
    }
  }
}

// Fills the band's cells of rows. `convert_run(source, count, target)` converts contiguous
// elements.
template <class T, class Element, class ConvertRun>
class RowLoader {
 public:
  THOPS_INLINE RowLoader(const Stencil& stencil, const Band& band, T constant,
                         ConvertRun convert_run)
      : stencil_(stencil), band_(band), constant_(constant), convert_run_(convert_run) {}

  // `source` is the start of the image's row, or null for one of the constant.
  THOPS_INLINE void load(T* row, const Element* source) const {
    if (source == nullptr) return void(std::fill_n(row, band_.cells, constant_));
    const Range inside = band_.inside;
    if (!band_.has_only_copies) load_border(row, source, {0, inside.begin});
    if (stencil_.axes[kX].stride == 1) {
      convert_run_(source + (band_.first_column + inside.begin), inside.end - inside.begin,
                   row + inside.begin);
    } else {
      gather(row, source, inside, band_.first_column + inside.begin, 1);
    }
    if (!band_.has_only_copies) load_border(row, source, {inside.end, band_.cells});
  }

  // After load(). Across several rows, the loads need not wait for the stores before them.
  THOPS_INLINE void copy_borders(T* rows, int64_t pitch, int count) const {
    if (!band_.has_only_copies) return;
    if (band_.run_count > 0)
      copy_border_runs(band_, reinterpret_cast<BitsOf<T>*>(rows), pitch, count);
    for (int i = 0, copies = band_.copy_count; i < copies; ++i) {
      T* to = rows + band_.copies[i].to;
      const T* from = rows + band_.copies[i].from;
      int row = 0;
      for (; row + 4 <= count; row += 4, to += 4 * pitch, from += 4 * pitch)
        unroll<4>([&](auto j) THOPS_INLINE_LAMBDA { to[j * pitch] = from[j * pitch]; });
      for (; row < count; ++row, to += pitch, from += pitch) *to = *from;
    }
  }

 private:
  // The cells come from the columns `start`, `start + step` and so on.
  __attribute__((noinline)) void gather(T* row, const Element* source, Range cells, int64_t start,
                                        int64_t step) const {
    using Bits = BitsOf<Element>;
    constexpr int kBatch = 512;
    alignas(64) Element gathered[kBatch];
    const int64_t stride = stencil_.axes[kX].stride;
    for (int64_t cell = cells.begin; cell < cells.end; cell += kBatch, start += kBatch * step) {
      const auto count = static_cast<int>(lesser<int64_t>(cells.end - cell, kBatch));
      gather_run(reinterpret_cast<const Bits*>(source + start * stride), step * stride, count,
                 reinterpret_cast<Bits*>(gathered));
      convert_run_(gathered, count, row + cell);
    }
  }

  // A border runs through the image in straight lines: from edge to edge, or through one pixel.
  __attribute__((noinline)) void load_border(T* row, const Element* source, Range cells) const {
    if (stencil_.border == Border::Constant)
      return std::fill(row + cells.begin, row + cells.end, constant_);
    for (int64_t cell = cells.begin, length = 0; cell < cells.end; cell += length) {
      const int64_t start = band_.source_of_cell(stencil_, cell);
      int64_t step = 1;
      length = band_.spacing - start % band_.spacing;
      if (band_.spacing == 1 && stencil_.border == Border::Replicate) {
        step = 0;
        length = cells.end - cell;
      } else if (band_.spacing == 1) {
        step = band_.source_of_cell(stencil_, cell + 1) - start;
        length = step == 1 ? stencil_.axes[kX].size - start : step == -1 ? start + 1 : 1;
      }
      length = lesser(length, cells.end - cell);
      gather(row, source, {cell, cell + length}, start, step);
    }
  }

  const Stencil& stencil_;
  const Band& band_;
  T constant_;
  ConvertRun convert_run_;
};

// Some consecutive rows of a band's windows, by the position of the first.
struct RowRun {
  int64_t z;
  int64_t y;
  int count = 1;
};

// `input` is the tensor's, and `image` an offset into it.
template <class T, class Element, class ConvertRun>
THOPS_INLINE void load_converted(T* rows, int64_t pitch, const Stencil& stencil,
                                 const Element* input, int64_t image, const Band& band, RowRun run,
                                 T constant, ConvertRun convert_run) {
  const RowLoader<T, Element, ConvertRun> loader(stencil, band, constant, convert_run);
  for (int i = 0; i < run.count; ++i) {
    const int64_t offset = stencil.row_offset(run.z, run.y + i);
    loader.load(rows + i * pitch, offset == kNoSource ? nullptr : input + (image + offset));
  }
  loader.copy_borders(rows, pitch, run.count);
}

}  // namespace thops::cpu::THOPS_ISA
