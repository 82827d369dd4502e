#pragma once

#include <algorithm>

#include "core/filters/stencil.h"
#include "cpu/primitives/copy_bytes.h"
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

// Up to this many cells of border are fastest copied one by one, from the row that is being loaded.
inline constexpr int kMaxShortBorder = 4;

struct Band {
  Offsets image;
  int64_t z;
  Range rows;
  int64_t x;
  int width;

  int64_t output_row(const Stencil& stencil, int64_t y) const {
    return image.output + stencil.output_offset(z, y, x);
  }
};

// A row of the input or the output that will be needed next. Loops that only compute fetch it as
// they go, or the loads and stores between them would be all waiting.
class Upcoming {
 public:
  Upcoming() = default;
  Upcoming(const void* memory, int64_t offset, int element_bytes)
      : start_(static_cast<const std::byte*>(memory) + offset * element_bytes),
        element_bytes_(element_bytes) {}

  // The input's row at these positions.
  Upcoming(const Stencil& stencil, const void* input, int element_bytes, const Band& band,
           int64_t z, int64_t y) {
    const int64_t row = stencil.row_offset(z, y);
    if (row != kNoSource && stencil.axes[kX].stride == 1)
      *this = {input, band.image.input + row + band.x, element_bytes};
  }

  // For a loop that has no register to spare for the width of an element.
  template <class T>
  const T* start_or(const T* other) const {
    return element_bytes_ == 0 ? other : reinterpret_cast<const T*>(start_);
  }

  // The line that holds this element.
  THOPS_INLINE void fetch(int64_t element) const {
    __builtin_prefetch(start_ + element * element_bytes_, 0, 2);
  }

  // The elements of a group of vectors, which may hold a wider type.
  template <class T>
  THOPS_INLINE void fetch_group(int64_t first) const {
    unroll<ceil_div(kGroupVectors * kVectorBytes, kCacheLineBytes)>(
        [&](auto line) THOPS_INLINE_LAMBDA { fetch(first + line * kCacheLineBytes / sizeof(T)); });
  }

 private:
  // Fetching this over and over is cheaper than a branch, and than fetching an unmapped address.
  static constexpr std::byte kNothing{};

  const std::byte* start_ = &kNothing;
  int64_t element_bytes_ = 0;
};

// Of the bands, for a ring of `rows` rows. It stays in L1 if rows of 2 KiB allow that, and else in
// L2.
template <class T>
int band_width(const Stencil& stencil, int64_t rows) {
  const int64_t roomy =
      greater<int64_t>((28 << 10) / (rows + 1), lesser<int64_t>((256 << 10) / rows, 2048));
  const int64_t bytes = greater<int64_t>(roomy, kGroupLanes<T> * sizeof(T));
  const int64_t widest = greater<int64_t>(bytes / sizeof(T), 2 * stencil.axes[kX].window);
  const int64_t size = stencil.axes[kX].size;
  return static_cast<int>(round_up(ceil_div(size, ceil_div(size, widest)), kGroupLanes<T>));
}

template <class T>
class Rows {
 public:
  // An odd number of cache lines apart, so that a column falls in different sets.
  static int64_t pitch_for(int64_t length) {
    return (ceil_div(length + kGroupLanes<T>, kLineCells) | 1) * kLineCells;
  }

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
void for_each_band(const Stencil& stencil, int width, int64_t cost, MakeWorker make_worker) {
  const int64_t planes = stencil.axes[kZ].size;
  const int64_t height = stencil.axes[kY].size;
  const int64_t size_x = stencil.axes[kX].size;
  const int64_t strips = ceil_div(size_x, width);
  const int64_t grain = grain_for(lesser<int64_t>(width, size_x) * cost, 64 << 10);
  parallel_for(
      stencil.images.count() * planes * strips * height, grain, [&](int64_t begin, int64_t end) {
        auto worker = make_worker();
        for (int64_t band = begin / height; band * height < end; ++band) {
          const int64_t x = band % strips * width;
          worker(Band{
              stencil.images.locate(band / strips / planes),
              band / strips % planes,
              {greater<int64_t>(begin - band * height, 0), lesser(end - band * height, height)},
              x,
              static_cast<int>(lesser<int64_t>(width, size_x - x))});
        }
      });
}

// Fills `row` with the band's windows' part of the image's row at positions z and y.
// `convert_run(source, count, target)` converts contiguous elements.
template <class T, class Element, class ConvertRun>
THOPS_INLINE void load_row(T* row, const Stencil& stencil, const Element* image, const Band& band,
                           int64_t z, int64_t y, T constant, ConvertRun convert_run) {
  const Axis& axis = stencil.axes[kX];
  const int64_t first = band.x - axis.before;
  const int64_t count = band.width + axis.window - 1;
  const int64_t offset = stencil.row_offset(z, y);
  if (offset == kNoSource) return void(std::fill_n(row, count, constant));
  const Element* source = image + offset;

  // The cells from `begin` to `end` come from the sources `start`, `start + step` and so on.
  const auto gather = [&](int64_t begin, int64_t end, int64_t start, int64_t step)
                          THOPS_INLINE_LAMBDA {
                            constexpr int kBatch = 256;
                            Element gathered[kBatch];
                            const int64_t stride = step * axis.stride;
                            for (int64_t done = 0; done < end - begin; done += kBatch) {
                              const Element* next = source + start * axis.stride + done * stride;
                              const int64_t length = lesser<int64_t>(end - begin - done, kBatch);
                              for (int64_t i = 0; i < length; ++i) gathered[i] = next[i * stride];
                              convert_run(gathered, length, row + begin + done);
                            }
                          };
  const Range inside = {greater<int64_t>(-first, 0), lesser(axis.size - first, count)};
  if (axis.stride == 1) {
    convert_run(source + first + inside.begin, inside.end - inside.begin, row + inside.begin);
  } else {
    gather(inside.begin, inside.end, first + inside.begin, 1);
  }
  for (const Range outside : {Range{0, inside.begin}, Range{inside.end, count}}) {
    if (stencil.border == Border::Constant) {
      std::fill(row + outside.begin, row + outside.end, constant);
      continue;
    }
    if (outside.end - outside.begin <= kMaxShortBorder) {
      for (int64_t i = outside.begin; i < outside.end; ++i) {
        const int64_t cell = stencil.source(kX, first + i) - first;
        if (cell >= inside.begin && cell < inside.end) {
          row[i] = row[cell];
        } else {
          gather(i, i + 1, first + cell, 1);
        }
      }
      continue;
    }
    // A border runs through the image in straight lines, from edge to edge.
    for (int64_t begin = outside.begin, length = 0; begin < outside.end; begin += length) {
      const int64_t start = stencil.source(kX, first + begin);
      const int64_t step = stencil.source(kX, first + begin + 1) - start;
      const int64_t to_edge = step == 1 ? axis.size - start : (step == -1 ? start + 1 : 1);
      length = stencil.border == Border::Replicate ? outside.end - begin
                                                   : lesser(to_edge, outside.end - begin);
      gather(begin, begin + length, start, step);
    }
  }
}

// For filters that need a whole window at once: the rows of every plane of it.
template <class T>
class WindowRing {
 public:
  // `layers` planes, or planes times channels.
  WindowRing(const Stencil& stencil, int64_t layers, int width)
      : height_(stencil.axes[kY].window),
        before_(stencil.axes[kY].before),
        layers_(layers),
        rows_(layers * height_, width + stencil.axes[kX].window - 1, stencil.axes[kX].before) {}

  static bool fits(const Stencil& stencil, int64_t layers, int width) {
    return Rows<T>::fit(layers * stencil.axes[kY].window, width + stencil.axes[kX].window - 1);
  }

  // Calls load(row, layer, position) for each new row, and emit(y) once y's window is in the ring.
  template <class Load, class Emit>
  void slide(const Band& band, Load load, Emit emit) {
    const int64_t first = band.rows.begin - before_;
    top_ = 0;
    for (int64_t i = 0; i < band.rows.end - band.rows.begin + height_ - 1; ++i) {
      for (int64_t layer = 0; layer < layers_; ++layer)
        load(rows_[top_ * layers_ + layer], layer, first + i);
      top_ = top_ + 1 == height_ ? 0 : top_ + 1;
      if (i >= height_ - 1) emit(band.rows.begin + i - (height_ - 1));
    }
  }

  // Row `tap` of the window that is being emitted.
  const T* row(int64_t layer, int tap) const {
    return rows_[(top_ + tap < height_ ? top_ + tap : top_ + tap - height_) * layers_ + layer];
  }

  int64_t layer_pitch() const { return rows_.pitch(); }

 private:
  int height_;
  int before_;
  int64_t layers_;
  int top_ = 0;
  Rows<T> rows_;
};

}  // namespace thops::cpu::THOPS_ISA
