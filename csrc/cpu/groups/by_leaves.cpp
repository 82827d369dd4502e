// The rows of a leaf are gathered a strip of columns at a time, and take the first steps of the
// fold in halves on the way. What is left is a dense array, for plain loops.
#include <bit>

#include "core/groups/rules.h"
#include "cpu/groups/shares.h"
#include "cpu/groups/strategies.h"
#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Rule>
class GroupFolder {
  using Word = typename Rule::Word;
  using Anchor = typename Rule::Anchor;
  using Partial = typename Rule::Partial;

 public:
  using State = typename Rule::State;
  static constexpr int kStrip = 2048 / std::bit_ceil(sizeof(Partial));

  // Rows that are added in registers. A sum takes zeros for those that are missing.
  static constexpr int kAtOnce = Rule::kMayOverflow ? 8 : 2;
  static constexpr Word kZeros[kStrip] = {};

  explicit GroupFolder(const Rule& rule)
      : rule_(rule),
        rows_(rule.problem.rows),
        width_(width_of(rows_.dtype)),
        partials_(lesser<int64_t>(rows_.length, kLeafLength / (rows_.inners == 1 ? 2 : kAtOnce)) *
                      lesser<int64_t>(rows_.inners, kStrip) +
                  kStrip) {}

  void go_to(int64_t outer, int64_t group, int64_t first_column) {
    group_ = rows_.extent_of(group);
    at_ = rows_.locate(outer, group, first_column);
    columns_ = static_cast<int>(lesser<int64_t>(rows_.inners - first_column, kStrip));
    has_next_strip_ = first_column + kStrip < rows_.inners;
    if constexpr (!std::is_empty_v<Anchor>) {
      const Word* first = group_.size == 0 ? nullptr : read_row(rows_.row_at(group_.begin), 0);
      for (int i = 0; i < columns_; ++i)
        anchors_[i] = rule_.anchor(column(i), [&] { return first == nullptr ? 0 : first[i]; });
    }
  }

  // Combines `count` parts as a tree of neighbours, where part(number, states) gives one.
  template <class Part>
  void merge(uint32_t first, uint32_t count, State* states, const Part& part) const {
    if (count <= 1) return part(first, states);
    const uint32_t half = std::bit_floor(count - 1);
    State later[kStrip];
    merge(first, half, states, part);
    merge(first + half, count - half, later, part);
    for (int i = 0; i < columns_; ++i) states[i] = rule_.merge(states[i], later[i]);
  }

  // Of a part of the group that starts at a multiple of its own length, rounded up to a power of 2.
  void fold(Extent part, State* states) {
    if (part.size <= kLeafLength) return fold_leaf(part, states);
    merge(0, part.parts(kLeafLength), states,
          [&](uint32_t leaf, State* own) { fold_leaf(part.part(leaf, kLeafLength), own); });
  }

  void fold_whole() {
    State states[kStrip];
    if (group_.size > 0 || rule_.problem.initial == nullptr) fold(group_, states);
    finish(states);
  }

  void finish(const State* states) {
    const GroupFoldProblem& problem = rule_.problem;
    const int columns = columns_;
    const char* const initial = static_cast<const char*>(problem.initial);
    if (initial != nullptr && group_.size == 0) {
      char* const values = static_cast<char*>(problem.values);
      if (initial != values)
        std::memcpy(values + at_.output * width_, initial + at_.output * width_,
                    int64_t{columns} * width_);
      return;
    }
    const Word* const starts =
        problem.includes_initial ? read(initial + at_.output * width_, 0) : nullptr;
    typename Rule::Result results[kStrip];
    const Rule rule = rule_;
    if (starts == nullptr) {
      for (int i = 0; i < columns; ++i)
        results[i] = rule.finish(states[i], anchors_[i], group_.size, column(i), 0);
    } else {
      for (int i = 0; i < columns; ++i)
        results[i] = rule.finish(states[i], anchors_[i], group_.size, column(i), starts[i]);
    }
    if (!Rule::kHasValues) return;
    with_stored_type<Word, true>(problem.result_dtype, [&]<class Element>(Element) {
      Element* const values = static_cast<Element*>(problem.values) + at_.output;
      for (int i = 0; i < columns; ++i) values[i] = convert<Element>(results[i]);
    });
  }

  Extent group() const { return group_; }
  int columns() const { return columns_; }

 private:
  SliceOffsets column(int i) const { return {at_.input + i, at_.output + i}; }

  const char* address_of(uint32_t row) const {
    return static_cast<const char*>(rows_.data) + (at_.input + row * rows_.row_stride) * width_;
  }

  // The elements themselves, or else their conversion in one of two buffers.
  THOPS_INLINE const Word* read(const char* elements, int buffer) {
    if (width_ == sizeof(Word)) return reinterpret_cast<const Word*>(elements);
    widen(elements, words_[buffer]);
    return words_[buffer];
  }

  void widen(const char* elements, Word* __restrict words) const {
    with_stored_type<Word>(rows_.dtype, [&, columns = columns_]<class Element>(Element) {
      const auto* const source = reinterpret_cast<const Element*>(elements);
      int i = 0;
      if constexpr (kIsHalfWidthFloat<Element>) {
        for (; i + kLanes<Word> <= columns; i += kLanes<Word>)
          store(words + i, load_widened<Word>(source + i));
      }
      for (; i < columns; ++i) words[i] = convert<Word>(source[i]);
    });
  }

  THOPS_INLINE const Word* read_row(uint32_t row, int buffer) {
    return read(address_of(row), buffer);
  }

  // Rows are read in another order than they lie in, so their lines are asked for `ahead` places
  // sooner. Where there are several strips, the row's next is what comes next.
  THOPS_INLINE void prefetch_row(uint32_t place, uint32_t ahead) const {
    const int64_t later = lesser<int64_t>(int64_t{place} + ahead, rows_.length - 1);
    const char* const first = address_of(rows_.row_at(has_next_strip_ ? place : later));
    const int start = has_next_strip_ ? kStrip * width_ : 0;
    for (int byte = 0; byte < columns_ * width_; byte += kCacheLineBytes)
      prefetch(first, start + byte);
  }

  void fold_leaf(Extent leaf, State* states) {
    const int columns = columns_;
    add_leaf<false>(leaf);
    const Partial* const sums = partials_.data();
    for (int i = 0; i < columns; ++i) states[i] = rule_.state(sums[i]);
    if constexpr (Rule::kMayOverflow) {
      int overflows = 0;
      for (int i = 0; i < columns; ++i) overflows |= !is_finite(sums[i]);
      if (overflows == 0) return;
      Partial plain[kStrip];
      std::copy_n(sums, columns, plain);
      add_leaf<true>(leaf);
      for (int i = 0; i < columns; ++i) {
        if (!is_finite(plain[i])) states[i] = rule_.state_after_overflow(sums[i]);
      }
    }
  }

  THOPS_INLINE static bool is_finite(Word sum) { return std::abs(sum) < Word{INFINITY}; }

  // Leaves the sums at the start of the partials.
  template <bool Shrinks>
  void add_leaf(Extent leaf) {
    const Rule rule = rule_;
    const int columns = columns_;
    Partial* const __restrict partials = partials_.data();
    const auto lift = [&](Word word, int i, uint32_t row) THOPS_INLINE_LAMBDA {
      if constexpr (Shrinks) word *= Rule::kShrink;
      return rule.lift(word, anchors_[i], row);
    };
    if (leaf.size == 0) return void(std::fill_n(partials, columns, rule.padding()));
    int half = static_cast<int>(std::bit_ceil(leaf.size) / 2);
    if (rows_.inners == 1) {
      Word gathered[kLeafLength];
      gather_column(leaf, gathered);
      const auto at = [&](int i) THOPS_INLINE_LAMBDA {
        return lift(gathered[i], 0, rows_.row_at(leaf.begin + i));
      };
      const int pairs = half == 0 ? 0 : static_cast<int>(leaf.size) - half;
      for (int i = 0; i < pairs; ++i) partials[i] = rule.add(at(i), at(i + half));
      for (int i = pairs; i < greater(half, 1); ++i) partials[i] = at(i);
    } else {
      half = static_cast<int>(greater(std::bit_ceil(leaf.size) / kAtOnce, 1U));
      for (int place = 0; place < half; ++place) {
        Partial* const __restrict sums = partials + place * columns;
        uint32_t rows[kAtOnce]{};
        const int count = find_rows(leaf, place, half, rows);
        if constexpr (kAtOnce == 8) {
          add_rows<Shrinks>(rows, count, sums);
        } else {
          const Word* const first = read_row(rows[0], 0);
          if (count == 1) {
            for (int i = 0; i < columns; ++i) sums[i] = lift(first[i], i, rows[0]);
            continue;
          }
          const Word* const second = read_row(rows[1], 1);
          for (int i = 0; i < columns; ++i)
            sums[i] = rule.add(lift(first[i], i, rows[0]), lift(second[i], i, rows[1]));
        }
      }
    }
    for (half /= 2; half > 0; half /= 2) {
      const int count = half * columns;
#pragma omp simd
      for (int i = 0; i < count; ++i) partials[i] = rule.add(partials[i], partials[i + count]);
    }
  }

  // Every `step`-th row of the leaf, from `first` on. Returns how many there are.
  THOPS_INLINE int find_rows(Extent leaf, int first, int step, uint32_t* rows) const {
    const uint32_t ahead = leaf.size <= 32 ? greater(leaf.size, 16U) : 2;
    int count = 0;
    for (uint32_t place = first; place < leaf.size; place += step, ++count) {
      rows[count] = rows_.row_at(leaf.begin + place);
      prefetch_row(leaf.begin + place, ahead);
    }
    return count;
  }

  // Stores whole vectors.
  template <bool Shrinks>
  THOPS_INLINE void add_rows(const uint32_t* rows, int count, Word* sums) const {
    const void* starts[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i)
      starts[i] = i < count ? static_cast<const void*>(address_of(rows[i])) : kZeros;
    with_stored_type<Word>(rows_.dtype, [&, columns = columns_]<class Element>(
                                            Element) THOPS_INLINE_LAMBDA {
      const auto add_at = [&](int column, auto load_at) THOPS_INLINE_LAMBDA {
        const auto at = [&](int row) THOPS_INLINE_LAMBDA {
          const Vector<Word> words = load_at(static_cast<const Element*>(starts[row]) + column);
          return Shrinks ? words * Rule::kShrink : words;
        };
        store(sums + column,
              ((at(0) + at(4)) + (at(2) + at(6))) + ((at(1) + at(5)) + (at(3) + at(7))));
      };
      if (columns < kLanes<Word>)
        return add_at(0, [=](const Element* first)
                             THOPS_INLINE_LAMBDA { return load_widened<Word>(first, columns); });
      for (int column = 0; column < columns; column += kLanes<Word>)
        add_at(lesser(column, columns - kLanes<Word>),
               [](const Element* first) THOPS_INLINE_LAMBDA { return load_widened<Word>(first); });
    });
  }

  void gather_column(Extent leaf, Word* __restrict words) const {
    const GroupedRows rows = rows_;
    with_stored_type<Word>(rows.dtype, [&]<class Element>(Element) {
      const Element* const elements = static_cast<const Element*>(rows.data) + at_.input;
      const int size = static_cast<int>(leaf.size);
      if (rows.order == nullptr && rows.row_stride == 1) {
        for (int i = 0; i < size; ++i) words[i] = convert<Word>((elements + leaf.begin)[i]);
        return;
      }
      for (uint32_t place = leaf.begin; place < leaf.begin + leaf.size; ++place) {
        const int64_t later = lesser<int64_t>(int64_t{place} + 32, rows.length - 1);
        prefetch(elements + rows.row_at(later) * rows.row_stride, 0);
        *words++ = convert<Word>(elements[rows.row_at(place) * rows.row_stride]);
      }
    });
  }

  const Rule& rule_;
  const GroupedRows& rows_;
  int width_;
  Extent group_{};
  SliceOffsets at_{};
  int columns_ = 0;
  bool has_next_strip_ = false;
  Buffer<Partial> partials_;
  Anchor anchors_[kStrip]{};
  Word words_[2][kStrip];
};

// Threads take the strips of aligned runs of their leaves.
template <class Rule>
void fold_large_groups(const Rule& rule, const GroupShares& shares) {
  using Folder = GroupFolder<Rule>;
  using State = typename Rule::State;
  using Pieces = GroupShares::Pieces;
  const GroupedRows& rows = rule.problem.rows;
  const int64_t strips = ceil_div(rows.inners, Folder::kStrip);
  const int64_t tiles = rows.outers * strips;
  const int64_t wanted = shares.large_rows() / ceil_div(8 * int64_t{available_threads()}, tiles);
  const auto length = static_cast<uint32_t>(floor_pow2(greater<int64_t>(wanted, kLeafLength)));
  const Pieces parts(shares, [&](Extent group) { return tiles * group.parts(length); });
  // A group of one part is finished at once.
  const Pieces kept(
      shares, [&](Extent group) { return group.size > length ? tiles * group.parts(length) : 0; });
  const Pieces merges(shares, [&](Extent group) { return group.size > length ? tiles : 0; });
  const int64_t pitch = lesser<int64_t>(rows.inners, Folder::kStrip);
  const Buffer<State> states(kept.count() * pitch);
  const auto go_to = [&](Folder& folder, int64_t large, int64_t tile) {
    folder.go_to(tile / strips, parts.group(large), tile % strips * Folder::kStrip);
    return states.data() + (kept.start(large) + (folder.group().size > length ? tile : 0)) * pitch;
  };
  parts.for_each<Folder>(rule, [&](Folder& folder, int64_t large, int64_t piece) {
    State* const first = go_to(folder, large, piece % tiles);
    if (folder.group().size <= length) return folder.fold_whole();
    folder.fold(folder.group().part(piece / tiles, length), first + piece / tiles * tiles * pitch);
  });
  merges.for_each<Folder>(rule, [&](Folder& folder, int64_t large, int64_t tile) {
    const State* const first = go_to(folder, large, tile);
    State totals[Folder::kStrip];
    folder.merge(0, folder.group().parts(length), totals, [&](uint32_t part, State* own) {
      std::copy_n(first + part * tiles * pitch, folder.columns(), own);
    });
    folder.finish(totals);
  });
}

}  // namespace

void fold_groups_by_leaves(const GroupFoldProblem& problem) {
  with_group_rule(problem, [&]<class Rule>(const Rule& rule) {
    const GroupedRows& rows = problem.rows;
    const GroupShares shares(rows, /*can_cut=*/true);
    shares.for_each_run([&](int64_t outer, int64_t group, int64_t end) {
      GroupFolder<Rule> folder(rule);
      for (; group < end; ++group) {
        if (shares.is_large(rows.extent_of(group))) continue;
        for (int64_t column = 0; column < rows.inners; column += folder.kStrip) {
          folder.go_to(outer, group, column);
          folder.fold_whole();
        }
      }
    });
    if (shares.large_rows() > 0) fold_large_groups(rule, shares);
  });
}

}  // namespace thops::cpu::THOPS_ISA
