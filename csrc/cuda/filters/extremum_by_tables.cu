// The kernel for table_plan.h.
#include "core/filters/footprint_pixels.h"
#include "cuda/filters/segment_tile.cuh"
#include "cuda/filters/strategies.h"
#include "cuda/runtime/upload.h"

namespace thops::cuda {
namespace {

// What a block has loaded of the elements whose bits their keys do not tell.
template <class Key>
struct Lossy {
  Key set_in_a_nan;
  Key clear_in_a_nan;
  int has_minus_zero;
};

// Elements as integers whose maximum wins. They differ from the library's keys only in that the two
// zeros stay apart, which saves instructions.
template <class Element>
struct WinningKeys {
  using Key = WideKey<Element>;

  Key float_bits;  // all but the sign of a float, or none
  Key infinity;
  Key flip;
  Key nan;

  explicit WinningKeys(const RankProblem& problem) {
    KeyCodec<Element> codec(problem.dtype);
    if (problem.rule.extreme() < 0) codec.reverse();
    float_bits = is_floating(problem.dtype) ? kMaxKey<Element> : 0;
    infinity = codec.infinity;
    flip = codec.flip;
    nan = problem.rule.ignores_nan ? kMinKey<Element> : kMaxKey<Element>;
  }

  __device__ __forceinline__ Key mirrored(Key bits) const {
    return bits ^ (bits >> (8 * sizeof(Key) - 1) & float_bits);
  }

  __device__ __forceinline__ bool is_nan(Key bits) const { return (bits & float_bits) > infinity; }

  __device__ __forceinline__ Key encode(Key bits, Lossy<Key>& lossy) const {
    if constexpr (sizeof(Element) == 1) return bits ^ flip;
    if (is_nan(bits)) lossy.set_in_a_nan |= bits, lossy.clear_in_a_nan |= ~bits;
    if (bits == kMinKey<Element>) lossy.has_minus_zero = 1;
    return is_nan(bits) ? nan : mirrored(bits) ^ flip;
  }

  // Both keys that NaNs get become NaNs again.
  __device__ __forceinline__ Key decode(Key key) const {
    return sizeof(Element) == 1 ? key ^ flip : mirrored(key ^ flip);
  }
};

template <class Element>
struct TableArguments {
  static constexpr int kInlineWords = 640;

  FootprintKeys<Element> problem;
  WinningKeys<Element> keys;
  SegmentTiling tiling;
  int parts;
  // The runs of the footprint, and then the program. Few travel in the arguments themselves.
  const int* words = nullptr;
  alignas(FootprintRun) int inline_words[kInlineWords] = {};

  TableArguments(const RankProblem& given, const TablePlan& plan)
      : problem(given), keys(given), tiling(given.stencil, plan.shape), parts(plan.parts) {}
};

template <class Element, bool IsInline>
class TableBlock {
 public:
  static constexpr int kLanes = sizeof(Element) <= 2 ? 2 : 1;
  using Cell = WideKey<Element>;

  __device__ __forceinline__ TableBlock(const TableArguments<Element>& arguments,
                                        SharedArena& arena)
      : arguments_(arguments),
        problem_(arguments.problem),
        keys_(arguments.keys),
        tile_(problem_.stencil, arguments.tiling, arena),
        counter_(problem_.footprint.count * kRunWords) {}

  __device__ __forceinline__ void run() {
    __shared__ Lossy<Cell> lossy;
    if (threadIdx.x == 0) lossy = {};
    Cell best[kResultsPerThread];
#pragma unroll
    for (Cell& cell : best) cell = kLanes == 2 ? static_cast<Cell>(0x80008000) : kMinKey<Cell>;
    for (int part = 0; part < arguments_.parts; ++part) {
      load(lossy);
      const char* corners[kResultsPerThread];
#pragma unroll
      for (int i = 0; i < kResultsPerThread; ++i)
        corners[i] = reinterpret_cast<const char*>(tile_.corner(i));
      for (int stages = next_word(); stages > 0; --stages) {
        look_up(
            best, [&](int i) { return corners[i]; }, next_word());
        lengthen_table();
      }
    }
    // Most images have one kind of NaN, and its bits then need no search.
    const Cell nan = lossy.set_in_a_nan;
#pragma unroll
    for (int i = 0; i < kResultsPerThread * kLanes; ++i) {
      const Segment segment = tile_.segment(i / kLanes, i % kLanes);
      const Cell cell = best[i / kLanes];
      Cell bits =
          keys_.decode(kLanes == 2 ? static_cast<int16_t>(cell >> 16 * (i % kLanes)) : cell);
      if (sizeof(Element) == 1 && problem_.codec.is_bool()) bits = static_cast<Element>(bits) != 0;
      if (sizeof(Element) > 1 && keys_.is_nan(bits)) bits = nan;
      if (tile_.column() < segment.count)
        static_cast<Element*>(problem_.output)[segment.output + tile_.column()] =
            static_cast<Element>(bits);
    }
    if constexpr (sizeof(Element) > 1) {
      const bool has_other_nans = (nan & lossy.clear_in_a_nan) != 0;
      if (has_other_nans || lossy.has_minus_zero != 0)
        restore(has_other_nans, lossy.has_minus_zero != 0);
    }
  }

 private:
  static constexpr int kRunWords = sizeof(FootprintRun) / sizeof(int);

  __device__ __forceinline__ int next_word() {
    return IsInline ? arguments_.inline_words[counter_++] : __ldg(arguments_.words + counter_++);
  }

  // The next part. It ends in a barrier.
  __device__ __forceinline__ void load(Lossy<Cell>& all) {
    const int z = next_word();
    const int y = next_word();
    const int x = next_word();
    Lossy<Cell> own{};
    tile_.load(static_cast<const Element*>(problem_.input),
               static_cast<Element>(problem_.value_bits), make_int3(x, y, z),
               [&](const Element(&elements)[kLanes]) -> Cell {
                 const Cell cell = keys_.encode(elements[0], own);
                 if constexpr (kLanes == 2)
                   return __byte_perm(cell, keys_.encode(elements[1], own), 0x5410);
                 return cell;
               });
    using Atomic = std::conditional_t<sizeof(Cell) == 8, unsigned long long, unsigned>;
    if ((own.set_in_a_nan & ~all.set_in_a_nan) != 0 ||
        (own.clear_in_a_nan & ~all.clear_in_a_nan) != 0) {
      atomicOr(reinterpret_cast<Atomic*>(&all.set_in_a_nan), own.set_in_a_nan);
      atomicOr(reinterpret_cast<Atomic*>(&all.clear_in_a_nan), own.clear_in_a_nan);
    }
    if (own.has_minus_zero != 0 && keys_.float_bits != 0) atomicOr(&all.has_minus_zero, 1);
    __syncthreads();
  }

  __device__ __forceinline__ void restore(bool nans, bool zeros) const {
    const Footprint runs(reinterpret_cast<const FootprintRun*>(IsInline ? arguments_.inline_words
                                                                        : arguments_.words),
                         problem_.footprint.count);
#pragma unroll 1
    for (int i = 0; i < kResultsPerThread * kLanes; ++i) {
      const Segment segment = tile_.segment(i / kLanes, i % kLanes);
      if (tile_.column() >= segment.count) continue;
      const Element key = problem_.codec.encode(
          static_cast<Element*>(problem_.output)[segment.output + tile_.column()]);
      if (key == 0 ? zeros : nans && key == kMaxKey<Element>)
        problem_.restore_result(tile_.pixel(i / kLanes, i % kLanes), runs);
    }
  }

  static __device__ __forceinline__ Cell winner(Cell a, Cell b) {
    if constexpr (kLanes == 2) {
      return __vmaxs2(a, b);
    } else {
      return greater(a, b);
    }
  }

  // Takes the next `count` distances of the program. Hopper compares three numbers at once.
  template <int Count, class Base>
  __device__ __forceinline__ void look_up(Cell (&best)[Count], Base base, int count) {
    const auto cell_at = [&](int i, int bytes) {
      return *reinterpret_cast<const Cell*>(base(i) + bytes);
    };
#pragma unroll 1
    for (; count >= 2; count -= 2) {
      const int first = next_word();
      const int second = next_word();
#pragma unroll
      for (int i = 0; i < Count; ++i)
        best[i] = winner(winner(best[i], cell_at(i, first)), cell_at(i, second));
    }
    if (count == 0) return;
    const int last = next_word();
#pragma unroll
    for (int i = 0; i < Count; ++i) best[i] = winner(best[i], cell_at(i, last));
  }

  // A cell is made from later ones alone, so a chunk may be written once everyone has read for it.
  __device__ __forceinline__ void lengthen_table() {
    const int count = next_word();
    if (count == 0) return;
    const int list = counter_;
#pragma unroll 1
    for (int first = 0; first < tile_.cell_count(); first += kTableChunk) {
      Cell* const own = tile_.cells + first + threadIdx.x;
      Cell cells[kTableCellsPerThread];
#pragma unroll
      for (int i = 0; i < kTableCellsPerThread; ++i) cells[i] = own[i * kTableThreads];
      counter_ = list;
      look_up(
          cells, [&](int i) { return reinterpret_cast<const char*>(own + i * kTableThreads); },
          count);
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kTableCellsPerThread; ++i) own[i * kTableThreads] = cells[i];
    }
    __syncthreads();
  }

  const TableArguments<Element>& arguments_;
  const FootprintKeys<Element>& problem_;
  const WinningKeys<Element>& keys_;
  const SegmentTile<Cell, kLanes> tile_;
  int counter_;  // in the words
};

template <class Element, bool IsInline>
__global__ void __launch_bounds__(kTableThreads, sizeof(Element) == 8 ? 2 : 4)
    look_up_runs(const __grid_constant__ TableArguments<Element> arguments) {
  SharedArena arena;
  TableBlock<Element, IsInline>(arguments, arena).run();
}

}  // namespace

void extremum_by_tables(Context& context, const RankProblem& problem) {
  const int cell_bytes = greater(width_of(problem.dtype), 4);
  const TablePlan plan = plan_tables(context, problem.stencil, problem.footprint, cell_bytes);
  std::vector<int> words;
  for (const FootprintRun& run : problem.footprint)
    words.insert(words.end(), {run.z, run.y, run.x, run.length});
  words.insert(words.end(), plan.program.begin(), plan.program.end());
  with_key_type(problem.dtype, [&]<class Element>(Element) {
    TableArguments<Element> arguments(problem, plan);
    const bool is_inline = words.size() <= arguments.kInlineWords;
    if (is_inline) {
      std::ranges::copy(words, arguments.inline_words);
    } else {
      arguments.words = upload<int>(context, words);
    }
    launch(context, is_inline ? look_up_runs<Element, true> : look_up_runs<Element, false>,
           arguments.tiling.grid(cell_bytes, sizeof(Element) <= 2 ? 2 : 1), arguments);
  });
}

}  // namespace thops::cuda
