#pragma once

#include "core/base/float_formats.h"
#include "cuda/primitives/bits.cuh"
#include "cuda/primitives/shared_arena.cuh"
#include "cuda/primitives/slices/alignment.h"
#include "cuda/scans/tile_shape.h"

// Takes a tile between global and shared memory as bytes, whatever its dtype.
namespace thops::cuda {

// The compiler would make with_gaps() a shift, a mask and an addition.
__device__ __forceinline__ uint32_t place_of(uint32_t byte) {
  uint32_t gaps = byte / 128;
  make_opaque(gaps);
  return byte + 4 * gaps;
}

// The gaps leave nothing aligned beyond a word.
template <class Element>
__device__ __forceinline__ Element read_staged(uint32_t place) {
  using Word = Bits<lesser<int>(sizeof(Element), 4)>;
  const auto* const first = reinterpret_cast<Word*>(SharedArena().take<char>(0) + place);
  Word words[ceil_div(sizeof(Element), 4)];
#pragma unroll
  for (int i = 0; i < sizeof words / sizeof(Word); ++i) words[i] = first[i];
  Element element;
  memcpy(&element, words, sizeof element);
  return element;
}

template <class Element>
__device__ __forceinline__ void write_staged(uint32_t place, Element element) {
  using Word = Bits<lesser<int>(sizeof(Element), 4)>;
  auto* const first = reinterpret_cast<Word*>(SharedArena().take<char>(0) + place);
  Word words[ceil_div(sizeof(Element), 4)];
  memcpy(words, &element, sizeof element);
#pragma unroll
  for (int i = 0; i < sizeof words / sizeof(Word); ++i) first[i] = words[i];
}

class ScanTile {
 public:
  int64_t first_slice;
  uint32_t number;  // along its slices
  int slices;       // that exist
  int length;       // of each of those
  int64_t lowest;   // position

  // Tiles of the same number come together, so those that one waits for have long started.
  __device__ ScanTile(const ScanShape& shape, bool is_reversed, uint32_t block) : shape_(shape) {
    uint32_t outer_group = shape.groups.split(block);
    const int64_t inner = int64_t{shape.inner_groups.split(outer_group)} * shape.inner_step;
    const bool overlaps = shape.inner_step != shape.inners.value();
    stores_head_ = !overlaps || inner == 0;
    stores_tail_ = !overlaps || inner + shape.inners.value() >= shape.all_inners;
    const int64_t outer = int64_t{outer_group} * shape.outers;
    const auto outers = static_cast<int>(lesser<int64_t>(shape.all_outers - outer, shape.outers));
    const auto inners =
        static_cast<int>(lesser<int64_t>(shape.all_inners - inner, shape.inners.value()));
    const int64_t first_step = int64_t{block} * shape.length;
    first_slice = outer * shape.all_inners + inner;
    number = block;
    slices = outers * inners;
    length = static_cast<int>(lesser<int64_t>(shape.plan.length - first_step, shape.length));
    lowest = is_reversed ? shape.plan.length - first_step - length : first_step;
    offset_ = (outer * shape.plan.length + lowest) * shape.all_inners + inner;
    lines_ = shape.lines == Lines::One ? 1 : (shape.lines == Lines::PerOuter ? outers : length);
    line_length_ = shape.lines == Lines::One
                       ? slices * length
                       : (shape.lines == Lines::PerOuter ? length * inners : inners);
  }

  // Where the tile's first element is staged, for a dense tensor at `data`.
  __device__ __forceinline__ uint32_t origin(const Staging& staging, const void* data) const {
    return staging.start + lead_of(first_byte(staging, data));
  }

  // Returns the origin. No barrier follows.
  __device__ __forceinline__ uint32_t load(const void* data, const void* output) const {
    const Staging& staging = shape_.input;
    const bool is_in_place = staging.start == shape_.output.start;
    const uint32_t origin = this->origin(staging, is_in_place ? output : data);
    const int64_t end = offset_ * staging.width + (lines_ - 1) * staging.line_stride +
                        line_length_ * staging.width + (staging.is_aligned ? 0 : kPackBytes);
    // A pack may reach into the next line, but not past the tensor's end.
    if (shape_.has_dense_input && end <= shape_.plan.slices * shape_.plan.length * staging.width) {
      lines_ == 1 ? load_line(first_byte(staging, data), origin)
                  : load_packs(first_byte(staging, data), origin);
    } else if (staging.width < 4) {
      staging.width == 1 ? gather<uint8_t>(data, origin) : gather<uint16_t>(data, origin);
    } else {
      staging.width == 4 ? gather<uint32_t>(data, origin) : gather<uint2>(data, origin);
    }
    return origin;
  }

  __device__ __forceinline__ void store(const Staging& staging, void* output) const {
    char* const first = const_cast<char*>(first_byte(staging, output));
    const uint32_t origin = this->origin(staging, output);
    const int bytes = line_length_ * staging.width;
    const auto head_of = [&](uint32_t line) -> int {
      return -(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(first)) +
               line * static_cast<uint32_t>(staging.line_stride)) %
             kSectorBytes;
    };
    const auto piece_at = [&](uint32_t line, int byte) {
      return Piece{line, byte, origin + line * staging.line_pitch + byte};
    };
    if (lines_ == 1) {
      store_line(first + head_of(0), origin + head_of(0), (bytes - head_of(0)) / kSectorBytes * 2);
    } else {
#pragma unroll 2
      for (uint32_t index = threadIdx.x; index < lines_ * staging.packs_stored.value();
           index += blockDim.x) {
        uint32_t line = index;
        const int after_head = staging.packs_stored.split(line) * kPackBytes;
        const int head = head_of(line);
        if (head + (after_head | (kSectorBytes - 1)) < bytes)
          piece_at(line, head + after_head).store<uint4>(staging, first);
      }
    }
    if (staging.is_aligned || !(stores_head_ || stores_tail_)) return;
    // The rest goes a few bytes for each thread.
    const int log_unit = lesser(staging.width / 2, 2);
#pragma unroll 1
    for (uint32_t index = threadIdx.x << log_unit; index < lines_ * 2 * kSectorBytes;
         index += blockDim.x << log_unit) {
      const uint32_t line = index / (2 * kSectorBytes);
      const int head = lesser(head_of(line), bytes);
      const bool is_tail = (index & kSectorBytes) != 0;
      const Piece piece = piece_at(
          line, index % kSectorBytes + (is_tail ? bytes - (bytes - head) % kSectorBytes : 0));
      if (is_tail ? !stores_tail_ || piece.byte >= bytes : !stores_head_ || piece.byte >= head)
        continue;
      if (log_unit == 0) piece.store<uint8_t>(staging, first);
      if (log_unit == 1) piece.store<uint16_t>(staging, first);
      if (log_unit == 2) piece.store<uint32_t>(staging, first);
    }
  }

 private:
  struct Piece {
    uint32_t line;
    int byte;        // of the line, which a pack may start before
    uint32_t place;  // in shared memory

    __device__ __forceinline__ int64_t offset(const Staging& staging) const {
      return line * staging.line_stride + byte;
    }

    template <class Unit>
    __device__ __forceinline__ void store(const Staging& staging, char* first) const {
      *reinterpret_cast<Unit*>(first + offset(staging)) = read_staged<Unit>(place_of(place));
    }
  };

  __device__ __forceinline__ const char* first_byte(const Staging& staging,
                                                    const void* data) const {
    return static_cast<const char*>(data) + offset_ * staging.width;
  }

  __device__ __forceinline__ static Piece pack_at(const Staging& staging, uint32_t origin,
                                                  uint32_t index) {
    const uint32_t pack = staging.packs.split(index);
    const uint32_t start = origin + index * staging.line_pitch;
    const uint32_t place = (start / kPackBytes + pack) * kPackBytes;
    return {index, static_cast<int>(place - start), place};
  }

  // A warp's packs are a multiple of the bytes between gaps, so a thread's places are evenly
  // spaced.
  __device__ __forceinline__ void load_line(const char* first, uint32_t origin) const {
    constexpr int kInFlight = 4;
    const int lead = origin % kPackBytes;
    const uint32_t step = with_gaps(blockDim.x * kPackBytes);
    const uint4* source = reinterpret_cast<const uint4*>(first - lead) + threadIdx.x;
    uint32_t place = with_gaps(origin - lead + threadIdx.x * kPackBytes);
    int left =
        (lead + line_length_ * shape_.input.width + kPackBytes - 1) / kPackBytes - threadIdx.x;
#pragma unroll 1
    for (; left > (kInFlight - 1) * int(blockDim.x); left -= kInFlight * blockDim.x) {
      uint4 packs[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, source += blockDim.x) packs[i] = __ldg(source);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, place += step) write_staged(place, packs[i]);
    }
    if (left <= 0) return;
    uint4 packs[kInFlight - 1];
#pragma unroll
    for (int i = 0; i < kInFlight - 1; ++i)
      packs[i] = __ldg(source + (i * blockDim.x < left ? i * blockDim.x : 0));
#pragma unroll
    for (int i = 0; i < kInFlight - 1; ++i) {
      if (i * blockDim.x < left) write_staged(place + i * step, packs[i]);
    }
  }

  __device__ __forceinline__ static void store_line(char* first, uint32_t byte, int packs) {
    const uint32_t step = with_gaps(blockDim.x * kPackBytes);
    uint4* target = reinterpret_cast<uint4*>(first) + threadIdx.x;
    uint32_t place = with_gaps(byte + threadIdx.x * kPackBytes);
#pragma unroll 1
    for (int pack = threadIdx.x; pack < packs;
         pack += blockDim.x, target += blockDim.x, place += step)
      *target = read_staged<uint4>(place);
  }

  __device__ __forceinline__ void load_packs(const char* first, uint32_t origin) const {
    constexpr int kInFlight = 4;
    constexpr uint32_t kNowhere = UINT32_MAX;
    const Staging& staging = shape_.input;
    const int bytes = line_length_ * staging.width;
#pragma unroll 1
    for (uint32_t index = threadIdx.x; index < lines_ * staging.packs.value();
         index += kInFlight * blockDim.x) {
      uint4 packs[kInFlight];
      uint32_t places[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const Piece pack = pack_at(staging, origin, index + i * blockDim.x);
        places[i] = pack.line < lines_ && pack.byte < bytes ? pack.place : kNowhere;
        if (places[i] != kNowhere)
          packs[i] = __ldg(reinterpret_cast<const uint4*>(first + pack.offset(staging)));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (places[i] != kNowhere) write_staged(place_of(places[i]), packs[i]);
      }
    }
  }

  // For any strides. A thread takes a few elements of one slice, and its neighbours the elements
  // or the slices beside those.
  template <class Element>
  __device__ __forceinline__ void gather(const void* data, uint32_t origin) const {
    constexpr int kInFlight = 8;
    const Staging& staging = shape_.input;
    const uint32_t runs = shape_.runs.value();
    const int step = runs * (kScanRadix / kInFlight);
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < shape_.slices.value() * step; item += blockDim.x) {
      uint32_t slice = shape_.gathers_across
                           ? item - shape_.slices.divide(item) * shape_.slices.value()
                           : shape_.runs.divide(item / (kScanRadix / kInFlight));
      const int first = shape_.gathers_across ? shape_.slices.divide(item) : item - slice * step;
      if (slice >= slices) continue;
      const Element* source = static_cast<const Element*>(data) +
                              shape_.plan.locate(first_slice + slice).input +
                              (lowest + first) * shape_.plan.stride;
      const uint32_t inner = shape_.inners.split(slice);
      const uint32_t place = origin + slice * staging.outer_step + inner * sizeof(Element) +
                             first * staging.position_step;
      Element elements[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, source += step * shape_.plan.stride) {
        if (first + i * step < length) elements[i] = __ldg(source);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * step < length)
          write_staged(place_of(place + i * step * staging.position_step), elements[i]);
      }
    }
  }

  const ScanShape& shape_;
  int64_t offset_;  // of its first element in the output
  uint32_t lines_;
  int line_length_;
  bool stores_head_;  // of each line, before its first whole sector
  bool stores_tail_;
};

}  // namespace thops::cuda
