// Ranks of any dtype, at a cost that hardly grows with the window. A tile is sorted once, which
// gives each cell a *place*, and the places are cut into buckets. Running histograms tell which
// bucket holds a window's result. A bitset of the window's places then tells where in that bucket.
// No branch depends on the data.

#include "cpu/filters/cumulative_counts.h"
#include "cpu/filters/key_rows.h"
#include "cpu/filters/rank_tiles.h"
#include "cpu/filters/strategies.h"
#include "cpu/primitives/radix_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kBuckets = 32;
// NaNs have the last to themselves, so the count before it is that of a window's numbers.
constexpr int kNanBucket = kBuckets - 1;
constexpr int kWordBits = 64;
// Each this many cells of a tile add a word to every bucket.
constexpr int kCellsPerWord = kNanBucket * kWordBits;
// Places then have 16 bits, and a bucket has no more words than a histogram has digits.
constexpr int kMaxCells = kBuckets * kCellsPerWord;
// A larger tile has less halo to sort, and longer buckets to search.
constexpr int kWindowsPerTile[] = {5, 10, 24};  // by its dims
// Along the inner axes, each of which has a bitset for every window. Those then stay in L2.
constexpr int kMaxInnerOutputs = 128;
// Up to this many words of a signal's bucket are searched sooner than they are kept count of.
constexpr int kMostWordsWithoutCounts = 4;

using Counts = CumulativeCounts<kBuckets>;
using Word = uint64_t;

struct Cell {
  uint16_t place;
  uint16_t bucket;
};

THOPS_INLINE void flip(Word* bitset, Cell cell) {
  bitset[cell.place / kWordBits] ^= Word{1} << cell.place % kWordBits;
}

// The position of the set bit that has `earlier` others below it.
THOPS_INLINE int find_bit(Word word, int earlier) {
#ifdef __BMI2__
  return std::countr_zero(_pdep_u64(Word{1} << earlier, word));
#else
  for (; earlier > 0; --earlier) word &= word - 1;
  return std::countr_zero(word);
#endif
}

// A word of a bucket, and how many of the window's places in that word come before the result.
struct InWord {
  int word;
  int earlier;
};

// The places of a window are those that its stretch of every axis has.
template <int Dims>
struct WindowBits {
  const Word* along[Dims];

  THOPS_INLINE Word operator[](int word) const {
    Word bits = along[0][word];
    unroll<Dims - 1>([&](auto a) THOPS_INLINE_LAMBDA { bits &= along[a + 1][word]; });
    return bits;
  }

  // Once the count has passed the rank, `after` stays negative, and so is large without its sign.
  THOPS_INLINE InWord find(int bucket, int words, int rank) const {
    InWord found{0, rank};
    for (int i = 0, after = rank; i < words - 1; ++i) {
      after -= std::popcount((*this)[bucket * words + i]);
      found.word += after >= 0;
      found.earlier = static_cast<int>(lesser<unsigned>(found.earlier, after));
    }
    return found;
  }
};

// A signal's window moves by one cell, so it can keep a histogram of each bucket's words too.
struct SignalBits {
  const Word* bitset;
  const Counts* of_words;

  THOPS_INLINE Word operator[](int word) const { return bitset[word]; }

  THOPS_INLINE InWord find(int bucket, int, int rank) const {
    const int word = of_words[bucket].digit_at(static_cast<int16_t>(rank));
    return {word, rank - of_words[bucket].below(word)};
  }
};

struct PlaceFinder {
  WindowRank rule;
  int16_t full_rank;
  int words_per_bucket;
  int nan_place;  // or 0, if the tile has no NaN

  template <class Bits>
  THOPS_INLINE uint16_t operator()(const Counts& counts, Bits bits) const {
    int16_t rank = full_rank;
    if (nan_place != 0) {
      const int numbers = counts.below(kNanBucket);
      if (rule.gives_nan(rule.count - numbers)) return nan_place;
      rank = static_cast<int16_t>(rule.rank_among<int>(numbers));
    }
    const int bucket = counts.digit_at(rank);
    const InWord found = bits.find(bucket, words_per_bucket, rank - counts.below(bucket));
    const int word = bucket * words_per_bucket + found.word;
    return word * kWordBits + find_bit(bits[word], found.earlier);
  }
};

// Gives each window of a sorted tile its place. The tile's last `dims` axes have windows. Along the
// outermost of them one bitset follows the window, and the others have a table of them.
class BucketSearch {
 public:
  BucketSearch(const Stencil& stencil, const TileShape& largest, int dims)
      : stencil_(stencil), dims_(dims) {
    set_outputs(largest.outputs);
    cells_.reserve(cell_count());
    const int64_t inner_outputs = (dims > 1 ? outputs_[kX] : 0) + (dims > 2 ? outputs_[kY] : 0);
    bitsets_.reserve((1 + inner_outputs) * bitset_words());
    columns_.reserve(dims == 1 ? 0 : extents_[kX] * (dims == 2 ? 1 : int64_t{extents_[kY]} + 1));
  }

  void set_outputs(const int (&outputs)[kAxes]) {
    for (int a = 0; a < kAxes; ++a) {
      outputs_[a] = outputs[a];
      extents_[a] = outputs[a] + window(a) - 1;
    }
  }

  int extent(int axis) const { return extents_[axis]; }
  int cell_count() const { return extents_[kZ] * extents_[kY] * extents_[kX]; }

  // `order` has the cell at each place. `places` gets the results, in row-major order.
  void search(const WindowRank& rule, const uint32_t* order, int numbers, uint16_t* places) {
    const int count = cell_count();
    const int per_bucket = words_per_bucket() * kWordBits;
    Cell* const cells = cells_.data();
    const auto put = [&](int first, int end, int bucket) THOPS_INLINE_LAMBDA {
      for_each_address(order + first, end - first, [=](int i, uint32_t cell) THOPS_INLINE_LAMBDA {
        cells[cell] = {static_cast<uint16_t>(first + i), static_cast<uint16_t>(bucket)};
      });
    };
    for (int first = 0, bucket = 0; first < numbers; first += per_bucket, ++bucket)
      put(first, lesser(first + per_bucket, numbers), bucket);
    put(numbers, count, kNanBucket);

    const PlaceFinder find{rule, static_cast<int16_t>(rule.full_rank()), words_per_bucket(),
                           numbers < count ? count - 1 : 0};
    std::fill_n(bitsets_.data(), bitset_words(), 0);
    if (dims_ == 1) {
      return words_per_bucket() > kMostWordsWithoutCounts ? slide_along_signal<true>(find, places)
                                                          : slide_along_signal<false>(find, places);
    }
    tabulate(kX, table_of_x());
    if (dims_ == 2) return slide_down_plane(find, places);
    tabulate(kY, table_of_y());
    slide_through_volume(find, places);
  }

 private:
  int window(int axis) const { return stencil_.axes[axis].window; }
  int words_per_bucket() const { return static_cast<int>(ceil_div(cell_count(), kCellsPerWord)); }
  // With a spare line, so that a word of every bitset does not fall in the same few sets.
  int64_t bitset_words() const { return words_per_bucket() * kBuckets + 8; }
  Word* table_of_x() const { return bitsets_.data() + bitset_words(); }
  Word* table_of_y() const { return table_of_x() + outputs_[kX] * bitset_words(); }

  // Each window's bitset is the one before, with one face taken out and one put in.
  void tabulate(int axis, Word* table) const {
    const int run = axis == kX ? 1 : extents_[kX];
    const int step = run * extents_[axis];
    const int count = cell_count();
    const int64_t words = bitset_words();
    const auto flip_face = [&](Word* bitset, int at) THOPS_INLINE_LAMBDA {
      const Cell* const cells = cells_.data() + int64_t{at} * run;
      if (run == 1) {
        for (int i = 0; i < count; i += step) flip(bitset, cells[i]);
        return;
      }
      for (int i = 0; i < count; i += step)
        for_each_address(cells + i, run,
                         [=](int, Cell cell) THOPS_INLINE_LAMBDA { flip(bitset, cell); });
    };
    std::fill_n(table, words, 0);
    for (int at = 0; at < window(axis); ++at) flip_face(table, at);
    for (int at = 1; at < outputs_[axis]; ++at, table += words) {
      std::copy_n(table, words, table + words);
      flip_face(table + words, at - 1);
      flip_face(table + words, at + window(axis) - 1);
    }
  }

  // Moves a face of the outermost axis into the running bitset and the columns, or out of them.
  template <bool Adds>
  THOPS_INLINE void move_face(int at, int size) const {
    Word* const bitset = bitsets_.data();
    Counts* const columns = columns_.data();
    for_each_address(cells_.data() + int64_t{at} * size, size,
                     [=](int i, Cell cell) THOPS_INLINE_LAMBDA {
                       flip(bitset, cell);
                       columns[i].count<Adds>(cell.bucket);
                     });
  }

  template <class Visit>
  THOPS_INLINE void slide_faces(int axis, int size, Visit visit) const {
    std::fill_n(columns_.data(), size, Counts{});
    for (int at = 0; at < window(axis) - 1; ++at) move_face<true>(at, size);
    for (int at = 0; at < outputs_[axis]; ++at) {
      if (at > 0) move_face<false>(at - 1, size);
      move_face<true>(at + window(axis) - 1, size);
      visit();
    }
  }

  // The last of `bits` is that of the row's first window along x.
  template <int Dims>
  THOPS_INLINE uint16_t* slide_along_row(const PlaceFinder find, const Counts* columns,
                                         WindowBits<Dims> bits, uint16_t* places) const {
    const int last = window(kX) - 1;
    const int64_t words = bitset_words();
    Counts counts{};
    for (int x = 0; x < last; ++x) counts += columns[x];
    for (int x = 0, width = outputs_[kX]; x < width; ++x, bits.along[Dims - 1] += words) {
      counts += columns[x + last];
      *places++ = find(counts, bits);
      counts -= columns[x];
    }
    return places;
  }

  template <bool CountsWords>
  void slide_along_signal(const PlaceFinder find, uint16_t* places) const {
    const Cell* const cells = cells_.data();
    Word* const bitset = bitsets_.data();
    const int last = window(kX) - 1;
    Counts counts{};
    Counts of_words[kBuckets] = {};
    const auto move = [&](Cell cell, auto adds) THOPS_INLINE_LAMBDA {
      flip(bitset, cell);
      counts.count<adds>(cell.bucket);
      // The places of NaNs follow those of the numbers, and are never looked for.
      const int word =
          (cell.place / kWordBits - cell.bucket * find.words_per_bucket) & (kBuckets - 1);
      if constexpr (CountsWords) of_words[cell.bucket].count<adds>(word);
    };
    for (int x = 0; x < last; ++x) move(cells[x], std::true_type());
    for (int x = 0, width = outputs_[kX]; x < width; ++x) {
      const Cell oldest = cells[x];
      move(cells[x + last], std::true_type());
      places[x] = CountsWords ? find(counts, SignalBits{bitset, of_words})
                              : find(counts, WindowBits<1>{{bitset}});
      move(oldest, std::false_type());
    }
  }

  void slide_down_plane(const PlaceFinder find, uint16_t* places) const {
    slide_faces(kY, extents_[kX], [&]() THOPS_INLINE_LAMBDA {
      places = slide_along_row<2>(find, columns_.data(), {{bitsets_.data(), table_of_x()}}, places);
    });
  }

  // The columns run along z. One more row of them sums those of a window's height.
  void slide_through_volume(const PlaceFinder find, uint16_t* places) const {
    const int width = extents_[kX];
    const int last = window(kY) - 1;
    const auto row = [&](int y)
                         THOPS_INLINE_LAMBDA { return columns_.data() + int64_t{y} * width; };
    Counts* const sums = row(extents_[kY]);
    slide_faces(kZ, extents_[kY] * width, [&]() THOPS_INLINE_LAMBDA {
      for (int y = 0; y < outputs_[kY]; ++y) {
        for (int x = 0; x < width; ++x) {
          Counts sum = row(y + last)[x];
          if (y > 0) (sum += sums[x]) -= row(y - 1)[x];
          for (int tap = 0; tap < last && y == 0; ++tap) sum += row(tap)[x];
          sums[x] = sum;
        }
        places = slide_along_row<3>(
            find, sums, {{bitsets_.data(), table_of_y() + y * bitset_words(), table_of_x()}},
            places);
      }
    });
  }

  const Stencil& stencil_;
  int dims_;
  int outputs_[kAxes];
  int extents_[kAxes];  // with the halo
  Buffer<Cell> cells_;
  Buffer<Word> bitsets_;  // the running one, and then the tables
  Buffer<Counts> columns_;
};

template <class Key>
class TileWorker {
 public:
  TileWorker(const RankProblem& problem, const TileShape& largest, int dims)
      : problem_(problem),
        codec_(problem, false),
        search_(problem.stencil, largest, dims),
        capacity_(search_.cell_count()),
        keys_(2 * capacity_),
        order_(2 * capacity_),
        places_(capacity_) {}

  bool operator()(Offsets image, const int64_t (&origin)[kAxes], const int (&outputs)[kAxes]) {
    const Stencil& stencil = problem_.stencil;
    search_.set_outputs(outputs);
    const int count = search_.cell_count();
    const int width = search_.extent(kX);
    const int height = search_.extent(kY);
    band_.image = image;
    band_.set_columns(stencil, origin[kX], outputs[kX]);
    bool is_lossy = false;
    for (int z = 0; z < search_.extent(kZ); ++z) {
      is_lossy |= load_keys(
          keys_.data() + int64_t{z} * height * width, width, problem_, codec_, band_,
          {origin[kZ] - stencil.axes[kZ].before + z, origin[kY] - stencil.axes[kY].before, height});
    }
    std::iota(order_.data(), order_.data() + count, 0);
    const KeysAndValues<Key, uint32_t> cells{keys_.data(), order_.data()};
    const auto [keys, order] = sort_by_key(cells, cells.from(capacity_), count);
    const Key* const first_nan =
        std::partition_point(keys, keys + count, [&](Key key) { return !codec_.is_nan(key); });
    search_.search(problem_.rule, order, static_cast<int>(first_nan - keys), places_.data());

    Key* const elements = keys == cells.keys ? cells.from(capacity_).keys : cells.keys;
    store_keys(elements, 0, codec_, keys, 0, 1, count);
    const int64_t step = stencil.axes[kX].output_stride;
    const uint16_t* places = places_.data();
    for (int z = 0; z < outputs[kZ]; ++z) {
      for (int y = 0; y < outputs[kY]; ++y, places += outputs[kX]) {
        Key* const row = static_cast<Key*>(problem_.output) + image.output +
                         stencil.output_offset(origin[kZ] + z, origin[kY] + y, origin[kX]);
        for (int x = 0, end = outputs[kX]; x < end; ++x) row[x * step] = elements[places[x]];
      }
    }
    return is_lossy;
  }

 private:
  const RankProblem& problem_;
  WindowCodec<Key> codec_;
  BucketSearch search_;
  int64_t capacity_;
  Buffer<Key> keys_;
  Buffer<uint32_t> order_;
  Buffer<uint16_t> places_;
  Band band_;
};

// Axes without a window come first, and then the others from the longest window down.
Stencil with_axes_in_order(Stencil stencil) {
  std::ranges::sort(stencil.axes, std::greater(), [](const Axis& axis) {
    return std::pair(axis.window == 1 ? INT32_MAX : axis.window, axis.output_stride);
  });
  return stencil;
}

TileShape tile_for(Stencil stencil, int dims) {
  const Stencil whole = stencil;
  for (int a = 0; a < kAxes; ++a) {
    int64_t& size = stencil.axes[a].size;
    if (a != kAxes - dims) size = lesser<int64_t>(size, a < kAxes - dims ? 1 : kMaxInnerOutputs);
  }
  const int64_t wanted =
      round_up(kWindowsPerTile[dims - 1] * stencil.window_count(), kCellsPerWord);
  TileShape shape = grow_tile(stencil, lesser<int64_t>(wanted, kMaxCells));
  // Tiles of equal size have the same halo in all, and shorter buckets.
  for (int a = 0; a < kAxes; ++a) {
    const int64_t size = whole.axes[a].size;
    shape.outputs[a] = static_cast<int>(even_part(size, shape.outputs[a]));
  }
  return shape;
}

}  // namespace

bool fits_buckets(const RankProblem& problem) {
  return problem.rule.count <= INT16_MAX;
}

void rank_by_buckets(const RankProblem& given, std::atomic<bool>& needs_restoring) {
  RankProblem problem = given;
  problem.stencil = with_axes_in_order(given.stencil);
  const auto has_window = [](const Axis& axis) { return axis.window > 1; };
  const int dims =
      greater(static_cast<int>(std::ranges::count_if(problem.stencil.axes, has_window)), 1);
  const TileShape shape = tile_for(problem.stencil, dims);
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    for_each_tile(
        problem.stencil, shape,
        grain_for(int64_t{shape.outputs[kZ]} * shape.outputs[kY] * shape.outputs[kX], 2048),
        needs_restoring, [&] { return TileWorker<Key>(problem, shape, dims); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
