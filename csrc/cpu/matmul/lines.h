#pragma once

#include "core/matmul/problem.h"
#include "cpu/primitives/widen.h"

// Reads the lines of a factor so that each lane of a vector has one, whatever their strides.
namespace thops::cpu::THOPS_ISA {

template <class Value, class Element>
struct Lines {
  static constexpr int kWidth = kLanes<Value>;

  const Element* first;
  int64_t line_stride;
  int64_t inner_stride;

  static Lines of(const Factor& factor, int64_t matrix, int64_t line, int64_t inner) {
    return {factor.at<Element>(matrix, line, inner), factor.line_stride, factor.inner_stride};
  }

  Lines from(int64_t line, int64_t inner) const {
    return {first + line * line_stride + inner * inner_stride, line_stride, inner_stride};
  }

  // Position k of the first `count` lines.
  THOPS_INLINE Vector<Value> across(int64_t k, int64_t count) const {
    return read(first + k * inner_stride, line_stride, count);
  }

  // Positions k to k + kWidth - 1 of those, with zeros from `length` on.
  THOPS_INLINE void square(int64_t k, int64_t length, int64_t count,
                           Vector<Value> (&positions)[kWidth]) const {
    const Element* corner = first + k * inner_stride;
    if (inner_stride == 1 && count >= kWidth && k + kWidth <= length) [[likely]] {
      unroll<kWidth>([&](auto line) THOPS_INLINE_LAMBDA {
        positions[line] = load_widened<Value>(corner + line * line_stride);
      });
    } else {
      Vector<Value> lines[kWidth];
      read_edge(corner, length - k, count, lines);
      unroll<kWidth>([&](auto line) THOPS_INLINE_LAMBDA { positions[line] = lines[line]; });
    }
    transpose(positions);
  }

 private:
  static THOPS_INLINE Vector<Value> read(const Element* source, int64_t stride, int64_t count) {
    if (stride == 1 && count >= kWidth) [[likely]]
      return load_widened<Value>(source);
    return read_slowly(source, stride, static_cast<int>(lesser<int64_t>(count, kWidth)));
  }

  [[gnu::noinline]] static Vector<Value> read_slowly(const Element* source, int64_t stride,
                                                     int count) {
    if (stride == 1) return load_widened<Value>(source, count);
    Element gathered[kWidth] = {};
    for (int lane = 0; lane < count; ++lane) gathered[lane] = source[lane * stride];
    return load_widened<Value>(gathered);
  }

  [[gnu::noinline]] void read_edge(const Element* corner, int64_t length, int64_t count,
                                   Vector<Value>* lines) const {
    for (int line = 0; line < kWidth; ++line) {
      lines[line] =
          line < count ? read(corner + line * line_stride, inner_stride, length) : Vector<Value>{};
    }
  }

  // Swaps the corners of ever smaller squares.
  static THOPS_INLINE void transpose(Vector<Value> (&rows)[kWidth]) {
    unroll<ceil_log2(kWidth)>([&](auto step) THOPS_INLINE_LAMBDA {
      constexpr int kSide = kWidth / 2 >> step;
      unroll<kWidth / 2>([&](auto pair) THOPS_INLINE_LAMBDA {
        constexpr int kUpper = pair / kSide * 2 * kSide + pair % kSide;
        swap_corners<kSide>(rows[kUpper], rows[kUpper + kSide],
                            std::make_integer_sequence<int, kWidth>{});
      });
    });
  }

  template <int Side, int... Lane>
  static THOPS_INLINE void swap_corners(Vector<Value>& upper, Vector<Value>& lower,
                                        std::integer_sequence<int, Lane...>) {
    const Vector<Value> a = upper;
    const Vector<Value> b = lower;
    upper = shuffle<((Lane & Side) != 0 ? kWidth + Lane - Side : Lane)...>(a, b);
    lower = shuffle<((Lane & Side) != 0 ? kWidth + Lane : Lane + Side)...>(a, b);
  }
};

// Copies `length` positions of `count` lines into panels of PanelWidth lines. A panel has room for
// a leaf, and each position's lines lie together in it.
template <int PanelWidth, class Value, class Element>
void pack_panels(Lines<Value, Element> lines, int64_t count, int length, Value* panels) {
  constexpr int kWidth = kLanes<Value>;
  const auto place = [&](int64_t line, int k) {
    return panels + (line / PanelWidth * kProductLeaf + k) * PanelWidth + line % PanelWidth;
  };
  if (lines.line_stride < lines.inner_stride) {
    // A few rows at a time keep several reads under way, and fill whole lines of the cache.
    constexpr int kTogether = 8;
    for (int start = 0; start < length; start += kTogether) {
      for (int64_t line = 0; line < count; line += kWidth) {
        const auto some = lines.from(line, 0);
        Value* target = place(line, 0);
        for (int k = start; k < lesser(start + kTogether, length); ++k)
          store(target + k * PanelWidth, some.across(k, count - line));
      }
    }
    return;
  }
  for (int64_t line = 0; line < count; line += kWidth) {
    for (int k = 0; k < length; k += kWidth) {
      Vector<Value> positions[kWidth];
      lines.from(line, 0).square(k, length, count - line, positions);
      Value* target = place(line, k);
      unroll<kWidth>([&](auto i)
                         THOPS_INLINE_LAMBDA { store(target + i * PanelWidth, positions[i]); });
    }
  }
}

}  // namespace thops::cpu::THOPS_ISA
