#pragma once

#include "core/primitives/ordered_key.h"
#include "core/regions/problem.h"
#include "core/strides/index_map.h"

// Images as bits, with a word for 32 or 64 positions in a row, whatever the shape. A *run* is a
// stretch of connected pixels along x. Runs are numbered in order, and those numbers are the nodes
// of a union-find forest. A parent is never after its child, so a root is its region's first run.
namespace thops {

template <class Word>
inline constexpr int kWordBits = 8 * sizeof(Word);

template <class Word>
THOPS_INLINE int count_bits(Word word) {
#ifdef __CUDA_ARCH__
  return __popc(word);
#else
  return __builtin_popcountll(word);
#endif
}

// These two are for a word that is not 0.
template <class Word>
THOPS_INLINE int lowest_bit(Word word) {
#ifdef __CUDA_ARCH__
  return __ffs(word) - 1;
#else
  return __builtin_ctzll(word);
#endif
}

template <class Word>
THOPS_INLINE int highest_bit(Word word) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(word);
#else
  return 63 - __builtin_clzll(word);
#endif
}

template <class Word>
THOPS_INLINE Word bits_up_to(int bit) {
  return (Word{2} << bit) - 1;
}

// The word that starts `shift` bits into `low`.
template <class Word>
THOPS_INLINE Word funnel(Word low, Word high, int shift) {
  return low >> shift | high << 1 << (kWordBits<Word> - 1 - shift);
}

template <class Word>
struct alignas(8) RunWord {
  Word on;
  Word joins;       // the pixel continues the run of the one before
  int runs_before;  // that start in earlier words
  int roots_before;

  THOPS_INLINE Word starts() const { return on & ~joins; }
  // For a pixel that is on. For another it is the last run before.
  THOPS_INLINE int run_at(int bit) const {
    return runs_before + count_bits(starts() & bits_up_to<Word>(bit)) - 1;
  }
};

// The pixels of a word that come first or last along each dim.
template <class Word>
struct WordEdges {
  Word first[3] = {};
  Word last[3] = {};

  THOPS_INLINE Word along(int dim, int step) const {
    return step == 0 ? 0 : (step < 0 ? first[dim] : last[dim]);
  }
};

template <class Word>
class RunImages : public RegionProblem {
 public:
  static constexpr int kBits = kWordBits<Word>;

  // There is one more than the pixels need, in which none is on.
  RunWord<Word>* words = nullptr;

  explicit RunImages(const RegionProblem& problem)
      : RegionProblem(problem), sizes_{Divisor(depth), Divisor(height), Divisor(width)} {}

  THOPS_INLINE int word_count() const { return (pixels() + kBits - 1) / kBits + 1; }

  // If so, pixels that are on are still in different regions where their values differ.
  THOPS_INLINE bool has_values() const { return filled == nullptr && dtype != DType::Bool; }

  THOPS_INLINE WordEdges<Word> edges_of(int word) const {
    uint32_t rest = word * kBits;
    int x = sizes_[2].split(rest);
    int y = sizes_[1].split(rest);
    int z = sizes_[0].split(rest);
    WordEdges<Word> edges;
    for (int bit = 0; bit < kBits; x = 0) {
      const int length = lesser(width - x, kBits - bit);
      const Word piece = bits_up_to<Word>(length - 1) << bit;
      if (x == 0) edges.first[2] |= Word{1} << bit;
      if (x + length == width) edges.last[2] |= Word{1} << (bit + length - 1);
      if (y == 0) edges.first[1] |= piece;
      if (z == 0) edges.first[0] |= piece;
      if (z == depth - 1) edges.last[0] |= piece;
      if (++y == height) edges.last[1] |= piece, y = 0, z = z + 1 == depth ? 0 : z + 1;
      bit += length;
    }
    return edges;
  }

  // From the pixels that are on, and those that have the value of the one before.
  THOPS_INLINE RunWord<Word> make_word(int word, Word on, Word repeats) const {
    const bool joins_along_x = (neighbours >> (kNeighbours - 1) & 1) != 0;
    return {on, joins_along_x ? on & repeats & ~edges_of(word).first[2] : 0, 0, 0};
  }

  // Those in other rows.
  THOPS_INLINE uint32_t linked_neighbours() const {
    return neighbours & bits_up_to<uint32_t>(kNeighbours - 2);
  }

  // Calls link(run, earlier run) at least once for each pair that touches in this word, if
  // `wants(least, most)` says that an earlier run between those may be of interest.
  template <class Wants, class Link>
  THOPS_INLINE void for_each_link(int word, Wants wants, Link link,
                                  uint32_t directions = ~0U) const {
    const RunWord<Word> own = words[word];
    if (own.on == 0) return;
    const WordEdges<Word> edges = edges_of(word);
    const Word goes_on = funnel(own.joins, words[word + 1].joins, 1);
    for (uint32_t left = linked_neighbours() & directions; left != 0; left &= left - 1) {
      const int neighbour = lowest_bit(left);
      const int dz = neighbour / 9 - 1;
      const int dy = neighbour / 3 % 3 - 1;
      const int dx = neighbour % 3 - 1;
      Word touches = own.on & ~(edges.along(0, dz) | edges.along(1, dy) | edges.along(2, dx));
      if (touches == 0) continue;
      const int first = word * kBits + (dz * height + dy) * width + dx;
      const int shift = first & (kBits - 1);
      const int index = (first - shift) / kBits;
      const RunWord<Word> low = index < 0 ? RunWord<Word>{} : words[index];
      const RunWord<Word> high = words[index + 1];
      if (!wants(low.runs_before - 1, high.run_at(shift))) continue;
      const Word joins = funnel(low.joins, high.joins, shift);
      touches &= funnel(low.on, high.on, shift) & ~(own.joins & joins);
      // Two runs that meet at a corner and also face to face need only the second link.
      if (dx != 0 && (neighbours >> (neighbour - dx) & 1) != 0) {
        touches &= dx > 0 ? ~goes_on & ~joins
                          : ~own.joins & ~(joins >> 1 | high.joins >> shift << (kBits - 1));
      }
      const int run_before = low.run_at(shift) - static_cast<int>(low.starts() >> shift & 1);
      const Word starts = funnel(low.starts(), high.starts(), shift);
      for (; touches != 0; touches &= touches - 1) {
        const int bit = lowest_bit(touches);
        if (has_values() && !are_equal(word * kBits + bit, first + bit)) continue;
        link(own.run_at(bit), run_before + count_bits(starts & bits_up_to<Word>(bit)));
      }
    }
  }

  // Calls visit(run) at least once for each run that touches an edge in this word.
  template <class Visit>
  THOPS_INLINE void for_each_run_at_edge(int word, Visit visit) const {
    const RunWord<Word> own = words[word];
    if (own.on == 0) return;
    const WordEdges<Word> edges = edges_of(word);
    Word touches = edges.first[2] | edges.last[2];
    if (dims > 1) touches |= (edges.first[1] | edges.last[1]) & own.starts();
    if (dims > 2) touches |= (edges.first[0] | edges.last[0]) & own.starts();
    for (touches &= own.on; touches != 0; touches &= touches - 1)
      visit(own.run_at(lowest_bit(touches)));
  }

  // From a pixel back to the start of any run that it links with.
  int64_t farthest_link() const { return (int64_t{depth > 1 ? height : 0} + 2) * width + 1; }

  // How many start before a position.
  THOPS_INLINE int runs_before(int position) const {
    const RunWord<Word>& word = words[position / kBits];
    return word.runs_before + count_bits(word.starts() & bits_up_to<Word>(position % kBits) >> 1);
  }

 private:
  THOPS_INLINE bool are_equal(int a, int b) const {
    const auto as = [&](auto type) THOPS_INLINE_LAMBDA {
      const auto* elements = static_cast<const decltype(type)*>(input);
      if (elements[a] == elements[b]) return true;
      const KeyCodec<decltype(type)> codec(dtype);
      return codec.is_nan(codec.encode(elements[a])) && codec.is_nan(codec.encode(elements[b]));
    };
    if (bytes_ <= 2) return bytes_ == 1 ? as(int8_t{}) : as(int16_t{});
    return bytes_ == 4 ? as(int32_t{}) : as(int64_t{});
  }

  Divisor sizes_[3];
  int bytes_ = width_of(dtype);
};

}  // namespace thops
