#pragma once

#include "cuda/filters/generated/footprint.cuh"
#include "cuda/filters/generated/lanes.cuh"
#include "cuda/filters/generated/tile.cuh"
#include "cuda/primitives/warp_transpose.cuh"

// Medium windows, a bit of the result at a time (Ataman, Aatre and Wong, 1980; Danielsson, 1981).
// The tile is cut into *slices*, one for each bit of its keys. A window's candidates are a mask, so
// one population count tests a bit of 32 elements.
namespace thops::cuda {

template <class Shape>
class Slices {
 public:
  using Element = typename Shape::Element;
  using Bits = std::make_unsigned_t<Element>;
  using Cell = Register<Element>;
  static constexpr int kBits = 8 * sizeof(Element);
  static constexpr bool kIsFloat = !std::is_integral_v<Element>;
  static constexpr int kNanSlice = kBits;
  static constexpr int kStep =
      Shape::kWordStep;  // in columns. Below 32, one word holds any window's
  static constexpr int kWords = Shape::kWordsPerSlice;
  static constexpr int kRowPitch = (kBits + kIsFloat) * kWords;

  uint32_t* const words;  // by row, slice and word
  Cell varying;           // the bits in which keys differ
  bool has_nan = false;
  bool has_minus_zero = false;

  // Unsigned, and in the library's order.
  static __device__ __forceinline__ Cell key_of(Cell bits) {
    if constexpr (kIsFloat) {
      const Cell magnitude = bits & (kSign - 1);
      return is_nan(bits) ? kAll : (bits >= kSign ? kSign - magnitude : kSign + magnitude);
    } else {
      return Shape::kIsBool ? bits != 0 : bits ^ (kIsSigned<Element> ? kSign : 0);
    }
  }

  static __device__ __forceinline__ bool is_lossy(Cell bits) {
    return kIsFloat && (is_nan(bits) || key_of(bits) == kSign);
  }

  // The tile has loaded. It ends in a barrier.
  template <class Tile>
  __device__ __forceinline__ Slices(const Tile& tile, uint32_t* memory, Cell* shared_varying)
      : words(memory) {
    // Narrow keys of several rows make up the word that a warp turns on its side.
    constexpr int kRows = greater(32 / kBits, 1);
    constexpr int kUsedWords = (Tile::kColumns - (kStep < 32 ? Shape::kWindowX : 1)) / kStep + 1;
    const int lane = threadIdx.x % kWarpSize;
    const int last = min(tile.kColumns, tile.needed_columns()) - 1;
    const Cell first_key = key_of(tile.cells[0]);
    Cell differences = 0;
#pragma unroll 1
    for (uint32_t item = threadIdx.x / kWarpSize; item / kUsedWords * kRows < tile.rows;
         item += Shape::kThreads / kWarpSize) {
      const int word = item % kUsedWords;
      const int row = item / kUsedWords * kRows;
      const Cell* cells = tile.row_at(0, row) + min(word * kStep + lane, last);
      uint32_t* target = words + row * kRowPitch + word;
      Cell keys = 0;
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Cell bits = cells[i * Shape::kPitch];
        keys |= key_of(bits) << i * kBits;
        if constexpr (kIsFloat) {
          const uint32_t nans = __ballot_sync(kAllLanes, is_nan(bits));
          if (lane == 0) target[i * kRowPitch + kNanSlice * kWords] = nans;
          has_nan |= nans != 0;
          has_minus_zero |= bits == kSign;
        }
      }
      differences |= keys ^ first_key * (~Cell{0} / kAll);
#pragma unroll
      for (int low = 0; low < kBits; low += 32)
        target[lane / kBits * kRowPitch + (low + lane % kBits) * kWords] =
            transposed_in_warp(keys >> low);
    }
#pragma unroll
    for (int gap = kWarpSize / 2; gap > 0; gap /= 2)
      differences |= __shfl_xor_sync(kAllLanes, differences, gap);
#pragma unroll
    for (int bits = 16; bits >= kBits; bits /= 2) differences |= differences >> bits;
    using Atomic = std::conditional_t<kBits == 64, unsigned long long, unsigned>;
    if (lane == 0) atomicOr(reinterpret_cast<Atomic*>(shared_varying), differences & kAll);
    has_nan = __syncthreads_or(has_nan);
    if (kIsFloat && Shape::kWindowZ > 1) has_minus_zero = __syncthreads_or(has_minus_zero);
    varying = *shared_varying;
  }

 private:
  static constexpr Cell kSign = Cell{1} << (kBits - 1);
  static constexpr Cell kAll = kSign - 1 + kSign;

  static __device__ __forceinline__ bool is_nan(Cell bits) {
    return (bits & (kSign - 1)) > bits_as<Bits>(convert<Element>(INFINITY));
  }
};

// The windows of a run of results down a column. A slice's bits under them form a *stream*, by y,
// then z, then x, in which each window is one stretch.
template <class Shape>
class WindowRun {
 public:
  using Sliced = Slices<Shape>;
  static constexpr int kRun = Shape::kRunY;
  static constexpr int kRowBits = Shape::kWindowZ * Shape::kWindowX;
  static constexpr int kCount = Shape::kWindowY * kRowBits;
  static constexpr int kStreamWords = (kCount + (kRun - 1) * kRowBits + 31) / 32;
  static constexpr int kMaskWords = (kCount + 62) / 32;

  __device__ __forceinline__ WindowRun(const uint32_t* corner, int shift, int plane_words, int rank)
      : corner_(corner), shift_(shift), plane_words_(plane_words) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      ranks_[i] = rank;
      left_[i] = Shape::kElements;
#pragma unroll
      for (int word = 0; word < kMaskWords; ++word) {
        masks_[i][word] = below(start(i) + kCount - 32 * word) & ~below(start(i) - 32 * word) &
                          taken_from<Shape>(32 * word - start(i));
      }
    }
  }

  // Keeps the candidates that have the result's bit in this slice. The slice of NaNs comes first.
  __device__ __forceinline__ void narrow(int slice, const WindowRank& rule) {
    uint32_t stream[kStreamWords];
    read_stream(corner_ + slice * Sliced::kWords, stream);
    int zeros[kRun] = {};
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
#pragma unroll
      for (int word = 0; word < words_of(i); ++word)
        zeros[i] += __popc(masks_[i][word] & ~stream[i * kRowBits / 32 + word]);
    }
    if (Sliced::kIsFloat && slice == Sliced::kNanSlice) {
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        ranks_[i] =
            rule.gives_nan(Shape::kElements - zeros[i]) ? zeros[i] : rule.rank_among<int>(zeros[i]);
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int is_zero = (ranks_[i] - zeros[i]) >> 31;
      ranks_[i] -= zeros[i] & ~is_zero;
      left_[i] = is_zero != 0 ? zeros[i] : left_[i] - zeros[i];
#pragma unroll
      for (int word = 0; word < words_of(i); ++word)
        masks_[i][word] &= stream[i * kRowBits / 32 + word] ^ is_zero;
    }
  }

  // Whether each result has one candidate left. Narrow keys have too few bits to gain from asking.
  __device__ __forceinline__ bool is_decided() const {
    int all = 0;
#pragma unroll
    for (const int count : left_) all |= count;
    return Sliced::kBits > 8 && all == 1;
  }

  // Its first candidate's place in the window's stretch.
  __device__ __forceinline__ uint32_t first(int i) const {
    uint32_t mask = 0;
    int offset = 0;
#pragma unroll
    for (int word = words_of(i) - 1; word >= 0; --word) {
      if (masks_[i][word] != 0) mask = masks_[i][word], offset = 32 * word - start(i) - 1;
    }
    return offset + __ffs(mask);
  }

 private:
  static __device__ constexpr int start(int i) {
    return i * kRowBits % 32;
  }
  static __device__ constexpr int words_of(int i) {
    return (start(i) + kCount + 31) / 32;
  }
  static __device__ constexpr uint32_t below(int bit) {
    return bit <= 0 ? 0 : (bit >= 32 ? ~0U : (1U << bit) - 1);
  }

  // Bits enter at the top of a word, which needs no mask.
  __device__ __forceinline__ void read_stream(const uint32_t* corner,
                                              uint32_t (&stream)[kStreamWords]) const {
    constexpr int kParts = (Shape::kWindowX + 31) / 32;
    uint32_t latest = 0;
#pragma unroll
    for (int piece = 0; piece < (kRun + Shape::kWindowY - 1) * Shape::kWindowZ * kParts; ++piece) {
      const int line = piece / kParts;
      const int part = piece % kParts;
      const uint32_t* words = corner + line % Shape::kWindowZ * plane_words_ +
                              line / Shape::kWindowZ * Sliced::kRowPitch + part;
      const uint32_t bits = __funnelshift_r(words[0], Sliced::kStep < 32 ? 0 : words[1], shift_);
      const int at = line * Shape::kWindowX + 32 * part;
      const int count = lesser(Shape::kWindowX - 32 * part, 32);
      if (at % 32 + count >= 32)
        stream[at / 32] = at % 32 == 0 ? bits : __funnelshift_r(latest, bits, 32 - at % 32);
      latest = count == 32 ? bits : __funnelshift_r(latest, bits, count);
    }
    constexpr int kRest = (kCount + (kRun - 1) * kRowBits) % 32;
    if (kRest != 0) stream[kStreamWords - 1] = latest >> (32 - kRest) % 32;
  }

  const uint32_t* corner_;
  int shift_;
  int plane_words_;
  uint32_t masks_[kRun][kMaskWords];
  int ranks_[kRun];
  int left_[kRun];
};

// A stream has the planes of a window in the wrong order to tell which of equal keys is the first.
template <class Shape, class Cell>
__device__ __noinline__ Cell first_alike(Cell bits, const Cell* window, int plane_pitch) {
  const Cell key = Slices<Shape>::key_of(bits);
#pragma unroll 1
  for (int z = 0; z < Shape::kWindowZ; ++z) {
#pragma unroll 1
    for (int y = 0; y < Shape::kWindowY; ++y) {
#pragma unroll 1
      for (int x = 0; x < Shape::kWindowX; ++x) {
        const Cell cell = window[z * plane_pitch + y * Shape::kPitch + x];
        if (is_taken<Shape>(z, y, x) && Slices<Shape>::key_of(cell) == key) return cell;
      }
    }
  }
  return bits;
}

template <class Shape>
__device__ __forceinline__ void bisect_in_tile(const BisectionArguments& arguments) {
  using Sliced = Slices<Shape>;
  using Rule = PlainBits<typename Sliced::Bits>;
  using Cell = typename Rule::Cell;
  using Run = WindowRun<Shape>;
  SharedArena arena;
  Cell* varying = arena.take<Cell>(1);
  if (threadIdx.x == 0) *varying = 0;
  const Tile<Shape, Rule> tile(arguments.bricks, arena);
  Rule rule;
  tile.load(rule);
  __syncthreads();
  const Sliced slices(tile, arena.take<uint32_t>(0), varying);

  const int rows = arguments.bricks.rows.value();
  const int rank = arguments.rule.full_rank();
  tile.template for_each_run<1>(arguments.runs, [&](int slot, int plane, int row, uint32_t column) {
    const int top = (slot * tile.kPlanes + plane) * rows + row;
    Run run(slices.words + top * Sliced::kRowPitch + column / Sliced::kStep, column % Sliced::kStep,
            rows * Sliced::kRowPitch, rank);
#pragma unroll 1
    for (int slice = Sliced::kNanSlice - !slices.has_nan; slice >= 0; --slice) {
      if (slice != Sliced::kNanSlice && (slices.varying >> slice & 1) == 0) continue;
      run.narrow(slice, arguments.rule);
      if (run.is_decided()) break;
    }
    tile.template store<typename Sliced::Bits, Run::kRun>(
        slot, plane, row, column, [&](int, int i, void*) {
          const Cell* window = tile.row_at(0, top + i) + column;
          const uint32_t place = run.first(i);
          const uint32_t line = place / Shape::kWindowX;
          Cell bits = window[line % Shape::kWindowZ * tile.plane_pitch() +
                             line / Shape::kWindowZ * Shape::kPitch + place % Shape::kWindowX];
          if constexpr (Sliced::kIsFloat && Shape::kWindowZ > 1) {
            if ((slices.has_nan || slices.has_minus_zero) && Sliced::is_lossy(bits))
              bits = first_alike<Shape>(bits, window, tile.plane_pitch());
          }
          return Shape::kIsBool ? Cell{bits != 0} : bits;
        });
  });
}

}  // namespace thops::cuda
