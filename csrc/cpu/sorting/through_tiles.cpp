// Copies a few neighbouring slices to dense rows, sorts those, and copies the results to their
// places. The copies stay in cache, unless the slices are very long.
#include <algorithm>

#include "cpu/primitives/register_transpose.h"
#include "cpu/primitives/slices/slice_cursor.h"
#include "cpu/primitives/word_sort.h"
#include "cpu/runtime/host.h"
#include "cpu/sorting/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int64_t kUsualTile = 1 << 13;
// Their elements fill a line of floats, and two of indices.
constexpr int64_t kFewestSlices = 16;

// Where one tensor has the slices of a tile.
struct Places {
  const int64_t* starts;
  int64_t count;
  int64_t step;
};

// Sets target[c * target_pitch + r] to source[r * source_pitch + c].
template <class Element>
void transpose(const Element* source, int64_t source_pitch, int64_t rows, int64_t columns,
               Element* target, int64_t target_pitch) {
  constexpr int kCell = kCellLanes<Element>;
  constexpr int kWidth = kLanes<Element>;
  if (rows < kWidth || columns < kCell) {
    const auto copy = [=](int64_t row, int64_t column) THOPS_INLINE_LAMBDA {
      target[column * target_pitch + row] = source[row * source_pitch + column];
    };
    if (rows < columns) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) copy(row, column);
      }
    } else {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = 0; row < rows; ++row) copy(row, column);
      }
    }
    return;
  }
  // The last block of each side is moved back to end with it.
  for (int64_t left = 0; left < columns; left += kCell) {
    const int64_t column = lesser(left, columns - kCell);
    for (int64_t top = 0; top < rows; top += kWidth) {
      const int64_t row = lesser(top, rows - kWidth);
      const Element* const corner = source + row * source_pitch + column;
      Vector<Element> block[kCell];
      load_transposed<Element>([&](int i) THOPS_INLINE_LAMBDA { return corner + i * source_pitch; },
                               block);
      unroll<kCell>([&](auto i) THOPS_INLINE_LAMBDA {
        store(target + (column + i) * target_pitch + row, block[i]);
      });
    }
  }
}

// Copies a tile's slices from the tensor to the rows, or back if the rows are const.
template <class InTensor, class InRows>
void copy_tile(InTensor* tensor, Places places, int64_t length, InRows* rows, int64_t pitch) {
  constexpr bool kWritesTensor = std::is_const_v<InRows>;
  constexpr int64_t kBytes = sizeof(InRows);
  // Positions are taken in strips, for each of which the next is fetched. The hardware does not
  // follow steps that cross pages.
  constexpr int64_t kStrip = kWritesTensor ? 16 : greater(kVectorBytes / int{kBytes}, 16);
  const int64_t step = places.step;
  const auto copy_run = [=](int64_t slice, int64_t run, int64_t begin, int64_t end) {
    InTensor* const there = tensor + places.starts[slice] + begin * step;
    InRows* const here = rows + slice * pitch + begin;
    // After the last strip comes the first of the next tile.
    const int64_t ahead = end < length ? kStrip * step : run - begin * step;
    for (int64_t i = 0; i < lesser(kStrip, length); ++i) {
      for (int64_t byte = 0; byte < run * kBytes; byte += kCacheLineBytes)
        prefetch(there, (ahead + i * step) * kBytes + byte);
    }
    if constexpr (kWritesTensor) {
      transpose(here, pitch, run, end - begin, there, step);
    } else {
      transpose(there, step, end - begin, run, here, pitch);
    }
  };
  const auto copy_positions = [=](int64_t begin, int64_t end) {
    for (int64_t slice = 0, run = 1; slice < places.count; slice += run, run = 1) {
      if (places.step == 1) {
        InTensor* const there = tensor + places.starts[slice];
        InRows* const here = rows + slice * pitch;
        if constexpr (kWritesTensor) {
          std::copy(here + begin, here + end, there + begin);
        } else {
          std::copy(there + begin, there + end, here + begin);
        }
        continue;
      }
      while (slice + run < places.count && places.starts[slice + run] == places.starts[slice] + run)
        ++run;
      for (int64_t first = begin, stop = 0; first < end; first = stop) {
        stop = end - first < 2 * kStrip ? end : first + kStrip;
        copy_run(slice, run, first, stop);
      }
    }
  };
  parallel_for(length, grain_for(places.count, 1 << 15), copy_positions);
}

template <class Key>
void sort_tiles(const SortProblem& problem, void (*sort_dense)(const SortProblem&)) {
  const SlicePlan& plan = problem.input.plan;
  const int64_t length = plan.length;
  const bool shares_lines = plan.interleaved() || plan.output_step > 1;
  const int64_t usual = kUsualTile / length / kFewestSlices * kFewestSlices;
  const int64_t width = lesser(greater(usual, shares_lines ? kFewestSlices : 1), plan.slices);
  // Rows that are a power of two apart would meet in a few sets of the cache.
  const int64_t pitch = length > kLongestInLane ? round_up(length, 64) + 16 : length;
  const int64_t tiles = ceil_div(plan.slices, width);

  const auto take_tiles = [&](int64_t begin, int64_t end) {
    const Buffer<int64_t> inputs(width);
    const Buffer<int64_t> outputs(width);
    const Buffer<Key> rows(width * pitch);
    const Buffer<Key> values(problem.values != nullptr ? width * pitch : 0);
    const Buffer<int64_t> indices(width * pitch);
    SliceCursor cursor(plan, begin * width);
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t count = lesser(width, plan.slices - tile * width);
      for (int64_t slice = 0; slice < count; ++slice) {
        const SliceOffsets at = cursor.next();
        inputs[slice] = at.input;
        outputs[slice] = at.output;
      }
      copy_tile(static_cast<const Key*>(problem.input.data), {inputs.data(), count, plan.stride},
                length, rows.data(), pitch);
      const SlicePlan dense{.length = length, .slices = count, .batch = {{count, pitch, pitch}}};
      sort_dense({.input = {.plan = dense, .data = rows.data(), .dtype = problem.input.dtype},
                  .is_descending = problem.is_descending,
                  .values = problem.values != nullptr ? values.data() : nullptr,
                  .indices = indices.data()});
      const Places places{outputs.data(), count, plan.output_step};
      copy_tile<int64_t, const int64_t>(problem.indices, places, length, indices.data(), pitch);
      if (problem.values != nullptr)
        copy_tile<Key, const Key>(static_cast<Key*>(problem.values), places, length, values.data(),
                                  pitch);
    }
  };
  // Where large tiles are too few to keep the threads evenly busy, they share the work on each.
  const bool is_shared = tiles < 4 * available_threads() && width * length >= 1 << 17;
  parallel_for(tiles, is_shared ? tiles : 1, take_tiles);
}

}  // namespace

void sort_through_tiles(const SortProblem& problem, void (*sort_dense)(const SortProblem&)) {
  with_key_type(problem.input.dtype, [&]<class Key>(Key) { sort_tiles<Key>(problem, sort_dense); });
}

}  // namespace thops::cpu::THOPS_ISA
