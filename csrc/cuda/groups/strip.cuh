#pragma once

#include "core/groups/rules.h"
#include "cuda/groups/addresses.cuh"

namespace thops::cuda {

// A fold's thread has a few columns. They are neighbours if one load can take them all, and
// otherwise neighbouring threads have neighbouring columns. Registers hold the elements as Words,
// whatever their dtype, unless the kernel is for neighbours of one narrower type.
template <class Word, int Columns, class Held = Word>
struct Strip {
  static constexpr int kColumns = Columns;
  using Row = Bits<Columns * sizeof(Held)>;

  bool is_packed;
  int64_t first;
  int step;
  int count;  // that exist

  // Of lane `lane` among the 2^log_lanes that share a tile.
  __device__ Strip(int64_t inners, bool can_pack, int64_t tile, int log_lanes, int lane)
      : is_packed(can_pack || kColumns == 1 || !std::is_same_v<Held, Word>),
        first((tile * kColumns << log_lanes) + lane * (is_packed ? kColumns : 1)),
        step(is_packed ? 1 : 1 << log_lanes) {
    const int64_t left = is_packed ? inners - first : (inners - first + step - 1) >> log_lanes;
    count = left <= 0 ? 0 : (is_packed || left >= kColumns ? kColumns : static_cast<int>(left));
  }

  __device__ __forceinline__ static Word word_of(Row row, int column) {
    return convert<Word>(bits_as<Lanes<Held>>(row).at[column]);
  }

  // Those at address_of(i), as far as has(i). The others get zeros.
  template <int Rows, class Has, class AddressOf>
  __device__ __forceinline__ void read(DType dtype, Has has, AddressOf address_of,
                                       Row (&rows)[Rows]) const {
    with_type<false>(dtype, [&](auto type) {
      using Element = decltype(type);
      using Pack = Bits<kColumns * sizeof(Element)>;
      const auto hold = [](Lanes<Element> elements) {
        if constexpr (std::is_same_v<Element, Held>) {
          return bits_as<Row>(elements);
        } else {
          Lanes<Held> held;
#pragma unroll
          for (int i = 0; i < kColumns; ++i) held.at[i] = convert<Held>(elements.at[i]);
          return bits_as<Row>(held);
        }
      };
      if (is_packed) {
        Pack packs[Rows] = {};
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
          if (has(row)) packs[row] = load_global<Pack>(address_of(row));
        }
#pragma unroll
        for (int row = 0; row < Rows; ++row) rows[row] = hold(bits_as<Lanes<Element>>(packs[row]));
        return;
      }
      // A column that does not exist repeats the first.
      Lanes<Element> singles[Rows] = {};
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        if (!has(row)) continue;
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
          const uint32_t offset = i < count ? i * step * sizeof(Element) : 0;
          singles[row].at[i] =
              bits_as<Element>(load_global<Bits<sizeof(Element)>>(address_of(row) + offset));
        }
      }
#pragma unroll
      for (int row = 0; row < Rows; ++row) rows[row] = hold(singles[row]);
    });
  }

  template <class Result>
  __device__ __forceinline__ void write(DType dtype, void* data, int64_t offset,
                                        const Result (&results)[kColumns]) const {
    with_type<true>(dtype, [&](auto type) {
      using Element = decltype(type);
      Element* const elements = static_cast<Element*>(data) + offset;
      Lanes<Element> lanes;
#pragma unroll
      for (int i = 0; i < kColumns; ++i) lanes.at[i] = round_to<Element>(results[i]);
      if constexpr (sizeof lanes <= sizeof(uint4)) {
        using Pack = Bits<sizeof lanes>;
        if (is_packed) return void(*reinterpret_cast<Pack*>(elements) = bits_as<Pack>(lanes));
      }
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        if (i < count) elements[i * step] = lanes.at[i];
      }
    });
  }

  // Of elements that are `width` bytes, bit for bit.
  __device__ void copy(int width, const void* source, void* target, int64_t offset) const {
    const auto copy_as = [&](auto unit, int units) {
      const int64_t byte = offset * width;
      const auto* from =
          reinterpret_cast<const decltype(unit)*>(static_cast<const char*>(source) + byte);
      auto* to = reinterpret_cast<decltype(unit)*>(static_cast<char*>(target) + byte);
#pragma unroll 1
      for (int i = 0; i < units; ++i) to[i * step] = from[i * step];
    };
    const int bytes = is_packed ? kColumns * width : width;
    const int units = is_packed ? 1 : count;
    if (bytes == 16) copy_as(uint4{}, units);
    if (bytes == 8) copy_as(uint2{}, units);
    if (bytes == 4) copy_as(uint32_t{}, units);
    if (bytes == 2) copy_as(uint16_t{}, units);
    if (bytes == 1) copy_as(uint8_t{}, units);
  }

 private:
  template <bool IsResult, class Body>
  __device__ __forceinline__ static void with_type(DType dtype, Body body) {
    if constexpr (std::is_same_v<Held, Word>) {
      with_stored_type<Word, IsResult>(dtype, body);
    } else {
      body(Held{});
    }
  }

  template <class Element>
  struct Lanes {
    Element at[kColumns];
  };
};

}  // namespace thops::cuda
