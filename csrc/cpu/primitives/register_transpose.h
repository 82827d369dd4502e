#pragma once

#include "core/base/arithmetic.h"
#include "cpu/primitives/simd.h"

// x86 shuffles are cheap within 16-byte cells of a vector and dear across them. So the loads place
// whole cells, and the shuffles only transpose within each cell.
namespace thops::cpu::THOPS_ISA {

template <class T>
inline constexpr int kCellLanes = 16 / sizeof(T);

// A vector whose cell c is the 16 bytes at source(c).
template <class T, class Source>
THOPS_INLINE Vector<T> load_cells(Source source) {
#ifdef __AVX2__
  const auto cell = [&](int c) THOPS_INLINE_LAMBDA { return __m128i(load<T, 16>(source(c))); };
#endif
#if defined(__AVX512F__)
  __m512i cells = _mm512_inserti32x4(_mm512_zextsi128_si512(cell(0)), cell(1), 1);
  cells = _mm512_inserti32x4(cells, cell(2), 2);
  return Vector<T>(_mm512_inserti32x4(cells, cell(3), 3));
#elif defined(__AVX2__)
  return Vector<T>(_mm256_set_m128i(cell(1), cell(0)));
#else
  return load<T>(source(0));
#endif
}

template <int Cell, class V>
THOPS_INLINE auto cell_of(V vector) {
#if defined(__AVX512F__)
  return _mm512_extracti32x4_epi32(__m512i(vector), Cell);
#elif defined(__AVX2__)
  return _mm256_extracti128_si256(__m256i(vector), Cell);
#else
  return vector;
#endif
}

#if defined(__AVX2__) || defined(__aarch64__)
#define THOPS_HAS_BYTE_SHUFFLE

// In a pattern, this gives a zero.
inline constexpr uint8_t kNoByte = 0x80;

// Each byte of `pattern` chooses one from the same cell of `bytes`.
THOPS_INLINE Vector<uint8_t> shuffle_cells(Vector<uint8_t> bytes, Vector<uint8_t> pattern) {
#if defined(__AVX512F__)
  return Vector<uint8_t>(_mm512_shuffle_epi8(__m512i(bytes), __m512i(pattern)));
#elif defined(__AVX2__)
  return Vector<uint8_t>(_mm256_shuffle_epi8(__m256i(bytes), __m256i(pattern)));
#else
  return vqtbl1q_u8(bytes, pattern);
#endif
}
#endif

// In each cell, interleaves the low (Half = 0) or high (1) halves of a and b: one unpack.
template <class T, int Half, int... Lane>
THOPS_INLINE Vector<T> unpack(Vector<T> a, Vector<T> b, std::integer_sequence<int, Lane...>) {
  constexpr int kCell = kCellLanes<T>;
  return shuffle<(Lane / kCell * kCell + Half * kCell / 2 + Lane % kCell / 2 +
                  Lane % 2 * kLanes<T>)...>(a, b);
}

// Transposes the square that the same cell of all the vectors forms, for every cell.
template <class T>
THOPS_INLINE void transpose_cells(Vector<T> (&rows)[kCellLanes<T>]) {
  constexpr int kCell = kCellLanes<T>;
  constexpr auto kAll = std::make_integer_sequence<int, kLanes<T>>{};
  unroll<ceil_log2(kCell)>([&](auto) THOPS_INLINE_LAMBDA {
    Vector<T> mixed[kCell];
    unroll<kCell / 2>([&](auto i) THOPS_INLINE_LAMBDA {
      mixed[2 * i] = unpack<T, 0>(rows[i], rows[i + kCell / 2], kAll);
      mixed[2 * i + 1] = unpack<T, 1>(rows[i], rows[i + kCell / 2], kAll);
    });
    unroll<kCell>([&](auto i) THOPS_INLINE_LAMBDA { rows[i] = mixed[i]; });
  });
}

// Reads kCellLanes elements from each of kLanes rows, so that lane r of columns[c] is row(r)[c].
template <class T, class Row>
THOPS_INLINE void load_transposed(Row row, Vector<T> (&columns)[kCellLanes<T>]) {
  unroll<kCellLanes<T>>([&](auto i) THOPS_INLINE_LAMBDA {
    columns[i] =
        load_cells<T>([&](int c) THOPS_INLINE_LAMBDA { return row(c * kCellLanes<T> + i); });
  });
  transpose_cells<T>(columns);
}

// Writes the first `length` elements of each lane as a row. The columns have whole cells, and so up
// to a cell's worth after the last row is overwritten.
template <class T>
THOPS_INLINE void store_lanes_as_rows(const Vector<T>* columns, int length, T* rows) {
  constexpr int kCell = kCellLanes<T>;
  // What passes the end of a row is overwritten when the next gets its start.
  for (int first = (length - 1) / kCell * kCell; first >= 0; first -= kCell) {
    Vector<T> cells[kCell];
    unroll<kCell>([&](auto i) THOPS_INLINE_LAMBDA { cells[i] = columns[first + i]; });
    transpose_cells<T>(cells);
    unroll<kLanes<T>>([&](auto lane) THOPS_INLINE_LAMBDA {
      store(rows + int64_t{length} * lane + first, cell_of<lane / kCell>(cells[lane % kCell]));
    });
  }
}

}  // namespace thops::cpu::THOPS_ISA
