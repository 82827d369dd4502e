#include "cpu/fusion/views.h"

#include <algorithm>
#include <cstring>

#include "cpu/fusion/routines.h"
#include "cpu/primitives/simd.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Calls move(elements of the view, their stride, elements of the buffer, count) for each row.
template <class Word, class Move>
THOPS_INLINE void for_each_row(const View& view, const Place& first, int64_t count,
                               std::byte* buffer, Move move) {
  const Space sizes = first.space;
  const int64_t* strides = view.strides;
  const int64_t stride = strides[0];
  int64_t at[kMaxSpaceRank];
  std::copy_n(first.at, sizes.size(), at);
  auto* next = reinterpret_cast<Word*>(buffer);
  int64_t offset = first.offset_in(view) - at[0] * stride;
  for (int64_t column = at[0];; column = 0) {
    const int64_t taken = lesser(sizes[0] - column, count);
    move(reinterpret_cast<Word*>(view.data) + (offset + column * stride), stride, next, taken);
    count -= taken;
    if (count == 0) return;
    next += taken;
    size_t dim = 1;
    for (; ++at[dim] == sizes[dim]; at[dim++] = 0) offset -= (sizes[dim] - 1) * strides[dim];
    offset += strides[dim];
  }
}

// Rows are often short. Whole vectors, of which the last overlaps, beat a call of the C library.
template <class Word, class VectorAt>
THOPS_INLINE void store_row(Word* target, int64_t count, VectorAt vector_at) {
  const int64_t last = count - kLanes<Word>;
  for (int64_t i = 0; i < last; i += kLanes<Word>) store(target + i, vector_at(i));
  store(target + last, vector_at(last));
}

template <class Word>
THOPS_INLINE void copy_row(Word* target, int64_t target_stride, const Word* source,
                           int64_t source_stride, int64_t count) {
  if (count < kLanes<Word> || target_stride != 1 || source_stride > 1) {
    for (int64_t i = 0; i < count; ++i) target[i * target_stride] = source[i * source_stride];
  } else if (source_stride == 0) {
    const Vector<Word> words = broadcast(*source);
    store_row(target, count, [&](int64_t) THOPS_INLINE_LAMBDA { return words; });
  } else {
    store_row(target, count, [&](int64_t i) THOPS_INLINE_LAMBDA { return load(source + i); });
  }
}

template <class Body>
THOPS_INLINE void with_word(int width, Body body) {
  if (width == 4) return body(uint32_t{});
  if (width == 2) return body(uint16_t{});
  width == 1 ? body(uint8_t{}) : body(uint64_t{});
}

}  // namespace

bool is_dense(Space space, const int64_t* strides) {
  int64_t stride = 1;
  for (size_t dim = 0; dim < space.size(); stride *= space[dim++]) {
    if (strides[dim] != stride && space[dim] != 1) return false;
  }
  return true;
}

Place::Place(Space space, int64_t element) : space(space) {
  at[0] = element;
  for (size_t dim = 0; dim + 1 < space.size(); ++dim) {
    at[dim + 1] = at[dim] < space[dim] ? 0 : quotient(at[dim], space[dim]);
    at[dim] -= at[dim + 1] * space[dim];
  }
}

void fill_group(std::byte* group, const std::byte* element, int width) {
  with_word(width, [&]<class Word>(Word word) {
    std::memcpy(&word, element, sizeof word);
    std::fill_n(reinterpret_cast<Word*>(group), kGroup, word);
  });
}

void gather(const View& view, int width, const Place& first, int64_t count, std::byte* buffer) {
  with_word(width, [&]<class Word>(Word) {
    for_each_row<Word>(view, first, count, buffer,
                       [](const Word* row, int64_t stride, Word* target, int64_t taken)
                           THOPS_INLINE_LAMBDA { copy_row(target, 1, row, stride, taken); });
  });
}

void scatter(const View& view, int width, const Place& first, int64_t count, std::byte* buffer) {
  with_word(width, [&]<class Word>(Word) {
    for_each_row<Word>(view, first, count, buffer,
                       [](Word* row, int64_t stride, const Word* source, int64_t taken)
                           THOPS_INLINE_LAMBDA { copy_row(row, stride, source, 1, taken); });
  });
}

void add_into(const View& view, int width, const Place& first, int64_t count, std::byte* buffer) {
  const auto add = []<class Real>(Real* row, int64_t stride, const Real* terms, int64_t taken) {
    int64_t i = 0;
    for (; stride == 1 && i + kLanes<Real> <= taken; i += kLanes<Real>)
      store(row + i, load(row + i) + load(terms + i));
    for (; i < taken; ++i) row[i * stride] += terms[i];
  };
  width == 4 ? for_each_row<float>(view, first, count, buffer, add)
             : for_each_row<double>(view, first, count, buffer, add);
}

}  // namespace thops::cpu::THOPS_ISA
