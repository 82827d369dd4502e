// The distance transform. A *strip* of neighbouring columns shares its ranges of candidates, so
// each candidate is a few vectors.
#include <algorithm>
#include <array>

#include "core/base/float_formats.h"
#include "core/regions/distances.h"
#include "cpu/regions/pack.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The nearest zeros in a pixel's own row.
class RowZeros {
 public:
  static constexpr int kPixels = 16;

  explicit RowZeros(const RegionImages& images)
      : width_(images.width), count_(images.pixels() / 64 + 2), words_(count_) {
    pack_pixels<false>(images, count_,
                       [&](int word, PackedPixels pixels) { words_[word].zeros = pixels.zeros; });
    for (int word = 0, before = -1; word < count_; ++word) {
      words_[word].before = before;
      if (words_[word].zeros != 0) before = 64 * word + highest_bit(words_[word].zeros);
    }
    for (int word = count_ - 1, after = INT32_MAX; word >= 0; --word) {
      words_[word].after = after;
      if (words_[word].zeros != 0) after = 64 * word + lowest_bit(words_[word].zeros);
    }
  }

  // Of kPixels from `x` on, in the row that starts at position `row`.
  THOPS_INLINE void find(int row, int x, int* __restrict nearest) const {
    const int first = row + x;
    const ZeroWord<uint64_t>* word = &words_[first / 64];
    const auto zeros = static_cast<int>(funnel(word[0].zeros, word[1].zeros, first % 64) & 0xffff);
    const int before = last_before(first) - row;
    const int after = first_from(first + kPixels) - row;
    const int width = width_;
#pragma omp simd
    for (int i = 0; i < kPixels; ++i) {
      const int earlier = zeros & (2 * kBitAt[i] - 1);
      const int later = zeros & -kBitAt[i];
      nearest[i] = nearer_in_row(x + i, earlier != 0 ? x + top_bit(earlier) : before,
                                 later != 0 ? x + top_bit(later & -later) : after, width);
    }
  }

 private:
  static constexpr auto kBitAt = [] {
    std::array<int, kPixels> bits{};
    for (int i = 0; i < kPixels; ++i) bits[i] = 1 << i;
    return bits;
  }();

  // Every instruction set can convert a vector, and only AVX-512 can count its leading zeros.
  THOPS_INLINE static int top_bit(int bits) {
    return (bits_as<int>(static_cast<float>(bits)) >> 23) - 127;
  }

  THOPS_INLINE int last_before(int position) const {
    const ZeroWord<uint64_t>& word = words_[position / 64];
    const uint64_t earlier = word.zeros & first_bits(position % 64);
    return earlier != 0 ? (position & -64) + highest_bit(earlier) : word.before;
  }

  THOPS_INLINE int first_from(int position) const {
    const ZeroWord<uint64_t>& word = words_[position / 64];
    const uint64_t later = word.zeros >> position % 64;
    return later != 0 ? position + lowest_bit(later) : word.after;
  }

  int width_;
  int count_;
  Buffer<ZeroWord<uint64_t>> words_;
};

template <class Cost>
class Strip {
 public:
  static constexpr int kColumns = 128 / sizeof(Cost);

  Strip(const DistancePlan& plan, const ColumnPass& pass, const RowZeros& rows)
      : plan_(plan),
        pass_(pass),
        rows_(rows),
        costs_(int64_t{pass.length} * kColumns),
        zeros_(plan.follows_zeros() ? int64_t{pass.length} * kColumns : 0) {}

  // It starts at column `x` of row `y`, which is 0 in a pass along y.
  void solve(int outer, int y, int x) {
    first_ = outer * pass_.length * pass_.inner + y * plan_.width + x;
    y_ = y;
    x_ = x;
    count_ = lesser(plan_.width - x, kColumns);
    for (int place = 0; place < pass_.length; ++place) load_place(place);
    solve_between(0, pass_.length, 0, pass_.length - 1);
  }

 private:
  using V = Vector<Cost>;
  static constexpr int kVectors = kColumns / kLanes<Cost>;

  THOPS_INLINE void load_place(int place) const {
    Cost* __restrict costs = &costs_[int64_t{place} * kColumns];
    const int position = first_ + place * pass_.inner;
    const DistancePlan plan = plan_;
    int found[kColumns] = {};
    if (!pass_.is_along_z) {
      for (int i = 0; i < kColumns; i += RowZeros::kPixels)
        rows_.find(position - x_, x_ + (i < count_ ? i : 0), found + i);
    } else if (count_ == kColumns) {
      prefetch(pass_.earlier + position, int64_t{32} * pass_.inner);
      prefetch(pass_.earlier + position + kColumns / 2, int64_t{32} * pass_.inner);
      std::copy_n(pass_.earlier + position, kColumns, found);
    } else {
      std::copy_n(pass_.earlier + position, count_, found);
    }
    // The spare lanes repeat the last column, which widens no range.
    if (count_ < kColumns) std::fill(found + count_, found + kColumns, found[count_ - 1]);
    const auto fill_costs = [&, x = x_, last = count_ - 1](auto cost_of) THOPS_INLINE_LAMBDA {
#pragma omp simd
      for (int i = 0; i < kColumns; ++i) costs[i] = cost_of(found[i], x + lesser(i, last));
    };
    if (!pass_.is_along_z) {
      fill_costs([&](int zero, int x) { return plan.cost_in_row<Cost>(zero, x); });
    } else if (plan.follows_zeros()) {
      fill_costs([&, y = y_](int zero, int x) { return plan.cost_of<Cost>(zero, y, x); });
    } else {
      fill_costs([](int cost, int) { return cost; });
    }
    if (plan.follows_zeros()) std::copy_n(found, kColumns, &zeros_[int64_t{place} * kColumns]);
  }

  // The pixels from `begin` up to `end` have their best places from `low` to `high`.
  void solve_between(int begin, int end, int low, int high) const {
    while (begin < end) {
      const int pixel = begin + (end - begin) / 2;
      const auto [least, most] = solve_pixel(pixel, low, high);
      if (begin < pixel) solve_between(begin, pixel, low, most);
      begin = pixel + 1;
      low = least;
    }
  }

  // Looks outwards from the pixel, until the step alone costs more than the best of every lane.
  THOPS_INLINE std::pair<int, int> solve_pixel(int pixel, int low, int high) const {
    const auto weight = static_cast<Cost>(pass_.weight);
    const auto step_to = [&](int place) THOPS_INLINE_LAMBDA {
      return broadcast<Cost>(weight * (place - pixel) * (place - pixel));
    };
    const auto cost_at = [&](int place, int i) THOPS_INLINE_LAMBDA {
      return load(&costs_[int64_t{place} * kColumns + i * kLanes<Cost>]);
    };
    const int start = std::clamp(pixel, low, high);
    V best[kVectors];
    V places[kVectors];
    V worst{};
    unroll<kVectors>([&](auto i) THOPS_INLINE_LAMBDA {
      best[i] = cost_at(start, i) + step_to(start);
      places[i] = broadcast<Cost>(start);
      worst = greater(worst, best[i]);
    });
    const auto try_place = [&](int place, bool wins_ties) THOPS_INLINE_LAMBDA {
      const V step = step_to(place);
      if (lanes_less(step - Cost{wins_ties}, worst) == 0) return false;
      worst = V{};
      unroll<kVectors>([&](auto i) THOPS_INLINE_LAMBDA {
        const V cost = cost_at(place, i) + step;
        places[i] =
            (wins_ties ? cost <= best[i] : cost < best[i]) ? broadcast<Cost>(place) : places[i];
        best[i] = lesser(best[i], cost);
        worst = greater(worst, best[i]);
      });
      return true;
    };
    for (int place = start - 1; place >= low && try_place(place, true);) --place;
    for (int place = start + 1; place <= high && try_place(place, false);) ++place;

    V least = places[0];
    V most = places[0];
    alignas(64) Cost found[2][kColumns];
    unroll<kVectors>([&](auto i) THOPS_INLINE_LAMBDA {
      least = lesser(least, places[i]);
      most = greater(most, places[i]);
      store(found[0] + i * kLanes<Cost>, best[i]);
      store(found[1] + i * kLanes<Cost>, places[i]);
    });
    write(pixel, found[0], found[1]);
    return {static_cast<int>(smallest_lane(least)), static_cast<int>(-smallest_lane(-most))};
  }

  template <class T, class Result>
  THOPS_INLINE void write_all(T* target, Result result) const {
    alignas(64) T results[kColumns];
#pragma omp simd
    for (int i = 0; i < kColumns; ++i) results[i] = static_cast<T>(result(i));
    count_ == kColumns ? std::copy_n(results, kColumns, target)
                       : std::copy_n(results, count_, target);
  }

  THOPS_INLINE void write(int pixel, const Cost* costs, const Cost* places) const {
    const int position = first_ + pixel * pass_.inner;
    if (plan_.follows_zeros()) return write_zeros(pixel, position, places);
    const auto distance = [&](int i) THOPS_INLINE_LAMBDA { return plan_.distance_at(costs[i]); };
    if (pass_.results != nullptr) {
      write_all(pass_.results + position, [&](int i) { return lesser(costs[i], kNoCost<Cost>); });
    } else if (plan_.is_double) {
      write_all(static_cast<double*>(plan_.distances) + position, distance);
    } else {
      write_all(static_cast<float*>(plan_.distances) + position, distance);
    }
  }

  void write_zeros(int pixel, int position, const Cost* places) const {
    const DistancePlan plan = plan_;
    for (int i = 0; i < count_; ++i) {
      const auto place = static_cast<int>(places[i]);
      int zero = zeros_[int64_t{place} * kColumns + i];
      if (pass_.is_along_z) {
        plan.write(position + i, pixel, y_, x_ + i, place, zero);
        continue;
      }
      // kNoZero has all its bits set already.
      zero |= static_cast<int>(static_cast<uint32_t>(place) << plan.x_bits);
      if (pass_.results != nullptr) {
        pass_.results[position + i] = zero;
      } else {
        plan.write(position + i, 0, pixel, x_ + i, 0, zero);
      }
    }
  }

  const DistancePlan& plan_;
  const ColumnPass pass_;
  const RowZeros& rows_;
  Buffer<Cost> costs_;
  Buffer<int> zeros_;
  int first_ = 0;  // a position
  int y_ = 0;
  int x_ = 0;
  int count_ = 0;
};

template <class Cost>
void solve_columns(const DistancePlan& plan, const ColumnPass& pass, const RowZeros& rows) {
  constexpr int kColumns = Strip<Cost>::kColumns;
  const int64_t across = ceil_div(plan.width, kColumns);
  const int down = pass.inner / plan.width;
  parallel_for(across * down * pass.outer, grain_for(int64_t{pass.length} * kColumns, 8192),
               [&](int64_t begin, int64_t end) {
                 Strip<Cost> strip(plan, pass, rows);
                 for (int64_t i = begin; i < end; ++i) {
                   strip.solve(static_cast<int>(i / across / down),
                               static_cast<int>(i / across % down),
                               static_cast<int>(i % across * kColumns));
                 }
               });
}

void solve_rows(const DistancePlan& given, const RowZeros& rows) {
  const int64_t across = ceil_div(given.width, RowZeros::kPixels);
  parallel_for(across * given.images, 1024, [&](int64_t begin, int64_t end) {
    const DistancePlan plan = given;
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t image = quotient(piece, across);
      const auto row = static_cast<int>(image * plan.width);
      const auto x = static_cast<int>((piece - image * across) * RowZeros::kPixels);
      int nearest[RowZeros::kPixels];
      rows.find(row, x, nearest);
      for (int i = 0; i < lesser(plan.width - x, RowZeros::kPixels); ++i)
        plan.write_in_row(row + x + i, x + i, nearest[i]);
    }
  });
}

}  // namespace

void distance_transform(const DistanceProblem& problem) {
  const DistancePlan plan(problem);
  const RowZeros rows(plan);
  if (plan.height == 1) return solve_rows(plan, rows);
  const auto solve = plan.has_narrow_costs ? solve_columns<int32_t> : solve_columns<int64_t>;
  if (plan.depth == 1) return solve(plan, ColumnPass::along_y(plan, nullptr), rows);
  // A strip is loaded before it is written, so float32 results can take the place of these.
  const Buffer<int> scratch(plan.is_double ? plan.pixels() : 0);
  int* const planes = plan.is_double ? scratch.data() : static_cast<int*>(plan.distances);
  solve(plan, ColumnPass::along_y(plan, planes), rows);
  solve(plan, ColumnPass::along_z(plan, planes), rows);
}

}  // namespace thops::cpu::THOPS_ISA
