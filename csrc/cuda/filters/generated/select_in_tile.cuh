#pragma once

#include "cuda/filters/generated/footprint.cuh"
#include "cuda/filters/generated/lanes.cuh"
#include "cuda/filters/generated/tile.cuh"

// The kernel around the network that network_writer.cpp writes as the Shape's `select`.
namespace thops::cuda {

// Elements as integers in their order. Unlike the library's keys these lose nothing, but -0 is
// below +0 and a NaN lies at either end, so a tile that has such elements needs a second look.
template <class Element, bool IsBool>
class ExactKeys : public CellsOf<Register<Element>, sizeof(Element) <= 2 ? 2 : 1> {
 public:
  using Cell = Register<Element>;
  static constexpr int kLanes = ExactKeys::CellsOf::kLanes;
  static constexpr bool kIsFloat = !std::is_integral_v<Element>;
  using Bits = std::make_unsigned_t<Element>;
  using Input = std::conditional_t<kIsFloat, Bits, Element>;

  static __device__ __forceinline__ Cell widen(Input input) { return input; }

  __device__ __forceinline__ Cell pack(const Cell (&parts)[kLanes]) {
    const Cell key = flipped(ExactKeys::CellsOf::pack(parts));
    if constexpr (kIsFloat) {
      least_ = pick<false>(least_, key);
      most_ = pick<true>(most_, key);
      most_unsigned_ = integer_extremum<Bits, true>(most_unsigned_, key);
    }
    return key;
  }

  __device__ __forceinline__ bool has_read_nan() const {
    bool has = false;
    for (int lane = 0; lane < kLanes; ++lane)
      has |= is_nan(in_lane(least_, lane)) || is_nan(in_lane(most_, lane));
    return has;
  }

  __device__ __forceinline__ bool has_read_minus_zero() const {
    return in_lane(most_unsigned_, 0) == -1 || in_lane(most_unsigned_, kLanes - 1) == -1;
  }

  template <bool IsMaximum>
  static __device__ __forceinline__ Cell pick(Cell a, Cell b) {
    if constexpr (kLanes == 2) {
      return integer_extremum<Ordered, IsMaximum>(a, b);
    } else {
      return integer_extremum<Ordered, IsMaximum, Ordered>(a, b);
    }
  }

  static __device__ __forceinline__ Cell finish(Cell key, int lane) {
    const Cell bits = ExactKeys::lowered(flipped(key), lane);
    return IsBool ? (bits & 0xff) != 0 : bits;
  }

  // The window's first NaN, or else its first zero if `key` is one, or else `key`.
  template <class Shape>
  static __device__ __noinline__ Cell first_such(Cell key, const Cell* window, int plane_pitch) {
    Cell nan = 0;
    Cell zero = key;
#pragma unroll 1
    for (int z = Shape::kWindowZ - 1; z >= 0; --z) {
#pragma unroll 1
      for (int y = Shape::kWindowY - 1; y >= 0; --y) {
#pragma unroll 8
        for (int x = Shape::kWindowX - 1; x >= 0; --x) {
          if (!is_taken<Shape>(z, y, x)) continue;
          const Cell cell = window[z * plane_pitch + y * Shape::kPitch + x];
          nan = where(lanes_with(cell, is_nan), cell, nan);
          zero = where(lanes_with(cell, is_zero), cell, zero);
        }
      }
    }
    return where(lanes_with(nan, is_nan), nan, where(lanes_with(key, is_zero), zero, key));
  }

  static __device__ __forceinline__ bool holds_zero(Cell key) {
    return lanes_with(key, is_zero) != 0;
  }

 private:
  using Signed = std::conditional_t<sizeof(Element) == 8, int64_t,
                                    std::conditional_t<sizeof(Element) == 4, int32_t, int16_t>>;
  using Ordered = std::conditional_t<kIsFloat, Signed, Element>;

  // Turns bits into a key, and back.
  static __device__ __forceinline__ Cell flipped(Cell bits) {
    if constexpr (!kIsFloat) {
      return bits;
    } else if constexpr (kLanes == 2) {
      Cell signs;
      asm("prmt.b32 %0, %1, 0, 0xbb99;" : "=r"(signs) : "r"(bits));
      return bits ^ (signs & 0x7fff7fffU);
    } else {
      return bits ^ (static_cast<Signed>(bits) >> (8 * sizeof(Cell) - 1) & ~Cell{0} >> 1);
    }
  }

  static __device__ __forceinline__ Signed in_lane(Cell cell, int lane) {
    return static_cast<Signed>(ExactKeys::lowered(cell, lane));
  }

  static __device__ __forceinline__ bool is_nan(Signed key) {
    const auto infinity = bits_as<Signed>(convert<Element>(INFINITY));
    return key > infinity || key < ~infinity;
  }

  static __device__ __forceinline__ bool is_zero(Signed key) {
    return key == 0 || key == -1;
  }

  static __device__ __forceinline__ Cell lanes_with(Cell cell, bool (*test)(Signed)) {
    if (kLanes == 1) return test(cell) ? ~Cell{0} : 0;
    return (test(in_lane(cell, 0)) ? 0xffffU : 0) | (test(in_lane(cell, 1)) ? 0xffff0000U : 0);
  }

  static __device__ __forceinline__ Cell where(Cell mask, Cell chosen, Cell other) {
    return (chosen & mask) | (other & ~mask);
  }

  Cell least_ = 0;
  Cell most_ = 0;
  Cell most_unsigned_ = 0;
};

template <class Shape>
__device__ __forceinline__ void select_in_tile(const NetworkArguments& arguments) {
  using Rule = typename Shape::Rule;
  using Cell = typename Rule::Cell;
  constexpr int kColumns = Shape::kGroupX;
  SharedArena arena;
  const Tile<Shape, Rule> tile(arguments.bricks, arena);
  Rule rule;
  tile.load(rule);
  bool has_nan = false;
  bool has_minus_zero = false;
  if constexpr (Rule::kIsFloat) {
    has_nan = __syncthreads_or(rule.has_read_nan());
    has_minus_zero = __syncthreads_or(rule.has_read_minus_zero());
  } else {
    __syncthreads();
  }

  tile.template for_each_run<kColumns>(
      arguments.runs, [&](int slot, int plane, int row, int column) {
        const Cell* corner = tile.row_at(slot * tile.kPlanes + plane, row) + column;
        Cell results[Shape::kRunY][kColumns];
#pragma unroll
        for (int y = 0; y < Shape::kRunY; y += Shape::kGroupY)
          Shape::select(__cvta_generic_to_shared(corner + y * Shape::kPitch),
                        tile.plane_pitch() * sizeof(Cell), arguments.bricks.zero ^ 1,
                        arguments.minus_one, results[y]);
        if constexpr (Rule::kIsFloat) {
          if (has_nan || has_minus_zero) {
#pragma unroll
            for (int i = 0; i < Shape::kRunY * kColumns; ++i) {
              Cell& key = results[i / kColumns][i % kColumns];
              if (!has_nan && !Rule::holds_zero(key)) continue;
              key = Rule::template first_such<Shape>(
                  key, corner + i / kColumns * Shape::kPitch + i % kColumns, tile.plane_pitch());
            }
          }
        }
#pragma unroll
        for (int x = 0; x < kColumns; ++x) {
          if (!tile.has_result(column + x)) break;
          tile.template store<typename Rule::Bits, Shape::kRunY>(
              slot, plane, row, column + x,
              [&](int lane, int i, void*) { return rule.finish(results[i][x], lane); });
        }
      });
}

}  // namespace thops::cuda
