#pragma once

#include <algorithm>

#include "cpu/filters/load_rows.h"
#include "cpu/runtime/host.h"

// A thread works down a band of one plane. It loads each row once, with its halo and border and in
// the filter's working type, into a ring that stays in cache.
namespace thops::cpu::THOPS_ISA {

// Kernels work on whole groups of vectors, and may read and write that far past a row.
inline constexpr int kGroupVectors = 4;

template <class T>
inline constexpr int kGroupLanes = kGroupVectors* kLanes<T>;

// The most that one thread's rows may take.
inline constexpr int64_t kMaxRingBytes = 2 << 20;

// Rows of the input or the output that will be needed next. Loops that only compute fetch them as
// they go, or the loads and stores between them would be all waiting.
class Upcoming {
 public:
  Upcoming() = default;
  Upcoming(const void* memory, int64_t offset, int element_bytes, int64_t row_stride = 0,
           int64_t column_stride = 1)
      : start_(address_past(memory, offset * element_bytes)),
        row_bytes_(row_stride * element_bytes),
        column_bytes_(column_stride * element_bytes) {}

  // The input's row at these positions.
  Upcoming(const Stencil& stencil, const void* input, int element_bytes, const Band& band,
           int64_t z, int64_t y) {
    const int64_t row = stencil.row_offset(z, y);
    if (row != kNoSource && stencil.axes[kX].stride == 1)
      *this = {input, band.image.input + row + band.x, element_bytes};
  }

  Upcoming from(int row, int64_t column = 0) const {
    Upcoming later = *this;
    later.start_ = address_past(start_, row * row_bytes_ + column * column_bytes_);
    return later;
  }

  // The line that holds this element.
  THOPS_INLINE void fetch(int row, int64_t column) const {
    prefetch(start_, row * row_bytes_ + column * column_bytes_);
  }

 private:
  // Fetching this over and over is cheaper than a branch, and than fetching an unmapped address.
  static constexpr std::byte kNothing{};

  const void* start_ = &kNothing;
  int64_t row_bytes_ = 0;
  int64_t column_bytes_ = 0;
};

// Most taps straddle two cache lines, and the compiler would load those again for each use.
template <class T>
THOPS_INLINE Vector<T> load_once(const T* source) {
  Vector<T> cells = load(source);
#ifdef __AVX2__
  asm("" : "+v"(cells));
#endif
  return cells;
}

// Of the bands, for a ring of `rows` rows. It stays in L1 if rows of 2 KiB allow that, and else in
// L2.
template <class T>
int band_width(const Stencil& stencil, int64_t rows) {
  const int64_t roomy =
      greater<int64_t>((28 << 10) / (rows + 1), lesser<int64_t>((256 << 10) / rows, 2048));
  const int64_t bytes = greater<int64_t>(roomy, kGroupLanes<T> * sizeof(T));
  const int64_t widest = greater<int64_t>(bytes / sizeof(T), 2 * stencil.axes[kX].window);
  const int64_t size = stencil.axes[kX].size;
  return static_cast<int>(round_up(even_part(size, widest), kGroupLanes<T>));
}

template <class T>
class Rows {
 public:
  static int64_t pitch_for(int64_t length) { return in_odd_lines<T>(length + kGroupLanes<T>); }

  static bool fit(int64_t count, int64_t length) {
    return count <= kMaxRingBytes / static_cast<int64_t>(pitch_for(length) * sizeof(T));
  }

  // Zeroed, as the lanes past a row's end are computed too, and a subnormal there would be slow.
  // The cell after a row's `halo` starts a cache line, since a store across two costs the most.
  Rows(int64_t count, int64_t length, int halo = 0)
      : pitch_(pitch_for(length)), skipped_(-halo & (kLineCells - 1)), cells_(size(count)) {
    std::fill_n(cells_.data(), size(count), T{});
  }

  T* operator[](int64_t row) const { return cells_.data() + skipped_ + row * pitch_; }
  int64_t pitch() const { return pitch_; }

 private:
  static constexpr int kLineCells = kCacheLineBytes / sizeof(T);

  int64_t size(int64_t count) const { return skipped_ + count * pitch_; }

  int64_t pitch_;
  int skipped_;
  Buffer<T> cells_;
};

// Each thread makes a worker, and calls it on its bands. `cost` is that of a pixel, in copies.
template <class MakeWorker>
void for_each_band(const Stencil& stencil, int width, int spacing, int64_t cost,
                   MakeWorker make_worker) {
  const int64_t planes = stencil.axes[kZ].size;
  const int64_t height = stencil.axes[kY].size;
  const int64_t size_x = stencil.axes[kX].size;
  const int64_t strips = ceil_div(size_x, width);
  const int64_t grain = grain_for(lesser<int64_t>(width, size_x) * cost, 64 << 10);
  parallel_for(
      stencil.images.count() * planes * strips * height, grain, [&](int64_t begin, int64_t end) {
        auto worker = make_worker();
        Band band(spacing);
        for (int64_t number = begin / height; number * height < end; ++number) {
          const int64_t x = number % strips * width;
          band.image = stencil.images.locate(number / strips / planes);
          band.z = number / strips % planes;
          band.rows = {greater<int64_t>(begin - number * height, 0),
                       lesser(end - number * height, height)};
          band.set_columns(stencil, x, static_cast<int>(lesser<int64_t>(width, size_x - x)));
          worker(band);
        }
      });
}

// For filters that need a whole window at once: the rows of every plane of it.
template <class T>
class WindowRing {
 public:
  // `layers` planes, or planes times channels. It also keeps the rows of some `earlier` windows.
  WindowRing(const Stencil& stencil, int64_t layers, int width, int spacing = 1, int earlier = 0)
      : window_(stencil.axes[kY].window),
        height_(window_ + earlier),
        before_(stencil.axes[kY].before),
        layers_(layers),
        rows_(layers * height_, Band::cells_for(stencil, width, spacing),
              stencil.axes[kX].before * spacing) {}

  static bool fits(const Stencil& stencil, int64_t layers, int width, int spacing = 1,
                   int earlier = 0) {
    return Rows<T>::fit(layers * (stencil.axes[kY].window + earlier),
                        Band::cells_for(stencil, width, spacing));
  }

  // Calls load(row, layer, position) for each new row, and emit(y) once y's window is in the ring.
  template <class Load, class Emit>
  void slide(const Band& band, Load load, Emit emit) {
    const int64_t first = band.rows.begin - before_;
    top_ = 0;
    for (int64_t i = 0; i < band.rows.end - band.rows.begin + window_ - 1; ++i) {
      for (int64_t layer = 0; layer < layers_; ++layer)
        load(rows_[top_ * layers_ + layer], layer, first + i);
      top_ = top_ + 1 == height_ ? 0 : top_ + 1;
      if (i >= window_ - 1) emit(band.rows.begin + i - (window_ - 1));
    }
  }

  // Row `tap` of the window that is being emitted, or of the earliest that is kept.
  const T* row(int64_t layer, int tap) const {
    return rows_[(top_ + tap < height_ ? top_ + tap : top_ + tap - height_) * layers_ + layer];
  }

  int64_t layer_pitch() const { return rows_.pitch(); }

 private:
  int window_;
  int height_;
  int before_;
  int64_t layers_;
  int top_ = 0;
  Rows<T> rows_;
};

}  // namespace thops::cpu::THOPS_ISA
