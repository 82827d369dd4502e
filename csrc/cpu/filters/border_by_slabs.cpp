// Completes an adjoint with the bits of FoldBorderPixel, at the speed of the filter itself. The
// sums at the positions before an axis are a zero-bordered filter of its first few pixels, with
// windows that end on their own position, and likewise after it. So each *slab* of the border is an
// ordinary problem, and what is left is to add its results to their sources.
#include <vector>

#include "core/filters/linear_pixels.h"
#include "cpu/filters/strategies.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {
namespace {

enum Side : uint8_t { kBefore, kInside, kAfter, kSides };

constexpr int kSlabs = kSides * kSides * kSides;

// The most that the slabs may hold: this many images, or this many numbers.
constexpr int64_t kMostImages = 4;
constexpr int64_t kMostNumbersAnyway = 1 << 20;

struct Position {
  Side side;
  int64_t index;  // in that side
};

int64_t depth_of(const Axis& axis, int side) {
  return side == kBefore ? axis.after() : (side == kInside ? axis.size : axis.before);
}

// Calls visit(position) on a pixel and its copies, in the order in which they are added.
template <class Visit>
void for_each_copy(const Stencil& stencil, int a, int64_t pixel, Visit visit) {
  const Axis& axis = stencil.axes[a];
  if (stencil.is_interior(a, pixel)) return visit(Position{kInside, pixel});
  const Copies copies(stencil.border, axis.size, pixel, {-axis.after(), axis.size + axis.before});
  for (int64_t i = 0; i < copies.count(); ++i) {
    const int64_t at = copies[i];
    visit(at < 0           ? Position{kBefore, at + axis.after()}
          : at < axis.size ? Position{kInside, at}
                           : Position{kAfter, at - axis.size});
  }
}

// Its output is contiguous, and has no address yet.
LinearProblem slab_of(const LinearProblem& problem, int number) {
  LinearProblem slab = problem.with_zero_border();
  slab.divisor = 1;
  slab.hazards = {};
  int64_t pixels = 1;
  int64_t first = 0;
  for (int a = kX; a >= kZ; --a, number /= kSides) {
    Axis& axis = slab.stencil.axes[a];
    const int side = number % kSides;
    const int64_t depth = depth_of(axis, side);
    if (side == kAfter && depth > 0) first += (axis.size - depth) * axis.stride;
    if (side != kInside) axis.before = side == kBefore ? axis.window - 1 : 0;
    axis.size = depth;
    axis.output_stride = pixels;
    pixels *= depth;
  }
  slab.stencil.images = problem.stencil.images.with_outputs_apart(pixels);
  slab.input = static_cast<const std::byte*>(problem.input) + first * width_of(problem.dtype);
  return slab;
}

template <class Work>
class BorderFolder {
 public:
  BorderFolder(const LinearProblem& problem, const Work* const (&slabs)[kSlabs])
      : exact_{problem}, stencil_(problem.stencil), slabs_(slabs) {
    const Range interior = stencil_.interior(kX);
    const int64_t width = stencil_.axes[kX].size;
    middle_ = interior.begin < interior.end ? interior : Range{width, width};
    for (const Range edge : {Range{0, middle_.begin}, Range{middle_.end, width}}) {
      for (int64_t x = edge.begin; x < edge.end; ++x, ++edge_pixels_) {
        for_each_copy(stencil_, kX, x, [&](Position copy) {
          terms_.push_back({edge_pixels_, copy});
          if (copy.side != kInside) terms_of_own_row_.push_back(terms_.back());
        });
      }
    }
  }

  void run() const {
    const PixelSet all(stencil_);
    parallel_for(
        all.rows(stencil_), grain_for(edge_pixels_ + 8, 8192), [&](int64_t begin, int64_t end) {
          const Buffer<Work> sums(greater(edge_pixels_, kMostAtOnce));
          std::vector<SlabRow> rows;
          for (int64_t number = begin; number < end; ++number) {
            const Pixel start = all.row_start(stencil_, number);
            find_rows(start, quotient(number, all.counts[kZ] * all.counts[kY]), rows);
            fold_ends(start, rows, sums.data());
            if (!stencil_.is_interior(kZ, start.at[kZ]) || !stencil_.is_interior(kY, start.at[kY]))
              fold_middle(start, rows, sums.data());
          }
        });
  }

 private:
  static constexpr int64_t kMostAtOnce = 1024;

  // A copy of a row, in the slabs of each side along x.
  struct SlabRow {
    const Work* sides[kSides];
    bool is_own;
  };

  struct Term {
    int64_t edge_pixel;
    Position copy;
  };

  void find_rows(const Pixel& start, int64_t image, std::vector<SlabRow>& rows) const {
    rows.clear();
    for_each_copy(stencil_, kZ, start.at[kZ], [&](Position z) {
      for_each_copy(stencil_, kY, start.at[kY], [&](Position y) {
        const int64_t plane = image * depth_of(stencil_.axes[kZ], z.side) + z.index;
        const int64_t number = plane * depth_of(stencil_.axes[kY], y.side) + y.index;
        SlabRow& row = rows.emplace_back();
        row.is_own = z.side == kInside && y.side == kInside;
        for (int side = 0; side < kSides; ++side) {
          const Work* const slab = slabs_[(z.side * kSides + y.side) * kSides + side];
          if (slab != nullptr) row.sides[side] = slab + number * depth_of(stencil_.axes[kX], side);
        }
      });
    });
  }

  void fold_ends(const Pixel& start, const std::vector<SlabRow>& rows, Work* sums) const {
    std::fill_n(sums, edge_pixels_, 0);
    for (const SlabRow& row : rows) {
      for (const Term& term : row.is_own ? terms_of_own_row_ : terms_)
        sums[term.edge_pixel] += row.sides[term.copy.side][term.copy.index];
    }
    add_sums(start, {0, middle_.begin}, sums);
    add_sums(start, {middle_.end, stencil_.axes[kX].size}, sums + middle_.begin);
  }

  void fold_middle(const Pixel& start, const std::vector<SlabRow>& rows, Work* sums) const {
    for (int64_t x = middle_.begin; x < middle_.end; x += kMostAtOnce) {
      const int64_t count = lesser(middle_.end - x, kMostAtOnce);
      std::fill_n(sums, count, 0);
      for (const SlabRow& row : rows) {
        if (row.is_own) continue;
        for (int64_t i = 0; i < count; ++i) sums[i] += row.sides[kInside][x + i];
      }
      add_sums(start, {x, x + count}, sums);
    }
  }

  // A sum that is not finite may have overflowed, or met an infinite weight in the zeros.
  THOPS_INLINE void add_sums(Pixel pixel, Range columns, const Work* sums) const {
    Work* const totals = static_cast<Work*>(exact_.output) + pixel.output + columns.begin;
    const int64_t count = columns.end - columns.begin;
    const auto divisor = static_cast<Work>(exact_.divisor);
    int are_finite = 1;
    for (int64_t i = 0; i < count; ++i) are_finite &= std::isfinite(sums[i]);
    if (are_finite != 0) {
      for (int64_t i = 0; i < count; ++i) totals[i] += divisor == 1 ? sums[i] : sums[i] / divisor;
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      if (std::isfinite(sums[i])) {
        totals[i] += sums[i] / divisor;
      } else if (!std::isnan(totals[i])) {
        fold_exactly(PixelSet(stencil_).in_row(pixel, stencil_, columns.begin + i));
      }
    }
  }

  __attribute__((noinline, cold)) void fold_exactly(const Pixel& pixel) const { exact_(pixel); }

  FoldBorderPixel<Work> exact_;
  const Stencil& stencil_;
  const Work* const (&slabs_)[kSlabs];
  Range middle_;  // the columns that have no copies
  int64_t edge_pixels_ = 0;
  std::vector<Term> terms_;
  std::vector<Term> terms_of_own_row_;
};

}  // namespace

bool border_by_slabs(const LinearProblem& problem, void (*filter)(const LinearProblem&)) {
  const Stencil& stencil = problem.stencil;
  int64_t extended = stencil.images.count();
  for (const Axis& axis : stencil.axes) {
    if (axis.reach() > axis.size) return false;
    extended *= axis.size + axis.window - 1;
  }
  const int64_t numbers = extended - stencil.pixels();
  if (numbers > greater(kMostImages * stencil.pixels(), kMostNumbersAnyway)) return false;
  if (numbers == 0) return true;

  with_work_type(problem.works_in_double, [&]<class Work>(Work) {
    const Buffer<Work> memory(numbers);
    Work* next = memory.data();
    const Work* slabs[kSlabs] = {};
    for (int number = 0; number < kSlabs; ++number) {
      LinearProblem slab = slab_of(problem, number);
      const bool is_image = number == kSlabs / 2;
      if (is_image || slab.stencil.pixels() == 0) continue;
      slab.output = next;
      slabs[number] = std::exchange(next, next + slab.stencil.pixels());
      filter(slab);
    }
    BorderFolder<Work>(problem, slabs).run();
  });
  return true;
}

}  // namespace thops::cpu::THOPS_ISA
