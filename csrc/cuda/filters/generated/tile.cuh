#pragma once

#include "core/filters/border.h"
#include "cuda/filters/generated/arguments.h"
#include "cuda/primitives/shared_arena.cuh"

// The way between global memory and a tile. Threads read and write single elements, with a warp on
// neighbouring columns, and a table gives each row's offset. So borders, strides and odd sizes all
// take the path that round sizes do.
//
// A `Rule` says what a tile holds. It can `widen` an Input to a Part, `pack` a Part of each of its
// kLanes into a Cell, and `finish` one lane of a Cell as a register whose low bits are an Output.
namespace thops::cuda {

// Through 16-byte loads from shared memory, where `from` is so aligned.
template <int Skip = 0, class T, int Count>
__device__ __forceinline__ void read_aligned(const T* from, T (&values)[Count]) {
  constexpr int kPerPack = 16 / sizeof(T);
  struct alignas(16) Pack {
    T at[kPerPack];
  };
#pragma unroll
  for (int first = Skip / kPerPack * kPerPack; first < Skip + Count; first += kPerPack) {
    const Pack pack = *reinterpret_cast<const Pack*>(from + first);
#pragma unroll
    for (int i = 0; i < kPerPack; ++i) {
      if (first + i >= Skip && first + i < Skip + Count) values[first + i - Skip] = pack.at[i];
    }
  }
}

template <class T, int Count>
__device__ __forceinline__ void write_aligned(T* to, const T (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count * sizeof(T) / 16; ++i) {
    uint4 pack;
    memcpy(&pack, values + i * (16 / sizeof(T)), sizeof pack);
    reinterpret_cast<uint4*>(to)[i] = pack;
  }
}

// A place in global memory, from which another is one multiply-add away. If the compiler knew the
// terms of its address or the size of an element, it would take two or three instructions.
template <class T>
class Anchor {
 public:
  __device__ __forceinline__ Anchor(const Bricks& bricks, T* pointer)
      : address_(reinterpret_cast<uint64_t>(pointer) ^ bricks.zero),
        bytes_(static_cast<uint32_t>(sizeof(T)) ^ (threadIdx.x & bricks.zero)) {
    asm("" : "+l"(address_));
  }

  template <class Offset>
  __device__ __forceinline__ T* operator+(Offset offset) const {
    return reinterpret_cast<T*>(address_ + uint64_t{offset} * bytes_);
  }

 private:
  uint64_t address_;
  uint32_t bytes_;
};

// Stores the low bits of `value` in global memory. The compiler would clear the others first, and
// often branch.
template <class T, class Word>
__device__ __forceinline__ void store_if(bool condition, T* target, Word value) {
#define THOPS_STORE_IF(type, operand)                                     \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global." type \
               " [%1], %2; }" ::"r"(static_cast<int>(condition)),         \
               "l"(target), operand)
  if constexpr (sizeof(T) == 1) THOPS_STORE_IF("b8", "r"(bits_as<uint32_t>(value)));
  if constexpr (sizeof(T) == 2) THOPS_STORE_IF("b16", "r"(bits_as<uint32_t>(value)));
  if constexpr (sizeof(T) == 4) THOPS_STORE_IF("b32", "r"(bits_as<uint32_t>(value)));
  if constexpr (sizeof(T) == 8) THOPS_STORE_IF("b64", "l"(bits_as<uint64_t>(value)));
#undef THOPS_STORE_IF
}

// Only a Rule of one lane may ask for addresses.
template <class Rule, class Input>
__device__ __forceinline__ typename Rule::Part widened(Rule& rule, Input input,
                                                       const Input* address) {
  if constexpr (requires { rule.widen(input, address); }) {
    return rule.widen(input, address);
  } else {
    return rule.widen(input);
  }
}

// Positions after the last window's stand for its last. Negative is the constant.
template <class Shape, int Window>
__device__ __forceinline__ int source_along(const BrickAxis& axis, int position) {
  position = min(position, axis.size + Window - 2 - axis.before);
  if (Window == 1) return position;
  if (Shape::kBorder == Border::Constant) return position < axis.size ? position : -1;
  if (Shape::kBorder == Border::Replicate) return max(min(position, axis.size - 1), 0);
  if (Shape::kRepeatsImage) return source_of(Shape::kBorder, axis.size, position);
  if (Shape::kBorder == Border::Circular)
    return position < 0 ? position + axis.size : min(0U + position, 0U + position - axis.size);
  constexpr int kRepeatsEdge = Shape::kBorder == Border::Symmetric;
  position = max(position, -kRepeatsEdge - position);
  return min(position, 2 * axis.size - 2 + kRepeatsEdge - position);
}

// A brick past the last reads what that does, and has no results.
template <class Shape>
__device__ __forceinline__ BrickOrigin locate_brick(const Bricks& bricks, uint32_t number) {
  uint32_t rest = min(number, bricks.count - 1);
  const uint32_t channel = bricks.interleaved.split(rest);
  const int y = bricks.down.split(rest) * bricks.height;
  const int z = Shape::kHasPlanes ? bricks.deep.split(rest) * Shape::kDepth : 0;
  const Offsets image = bricks.images.locate(rest * bricks.interleaved.value() + channel);
  return {image.input,
          image.output + z * bricks.z.output_stride + y * bricks.y.output_stride,
          z,
          y,
          min(bricks.z.size - z, Shape::kDepth),
          number < bricks.count ? min(bricks.y.size - y, bricks.height) : 0};
}

// With `FoldsPlanes` the tile gets only the planes of a brick's results, each made from a window
// of planes as they load. Otherwise it has those of the halo too.
template <class Shape, class Rule, bool FoldsPlanes = false>
class Tile {
 public:
  using Cell = typename Rule::Cell;
  using Offset = typename Shape::Offset;
  static constexpr int kLanes = Rule::kLanes;
  static constexpr int kColumns = Shape::kWidth + Shape::kWindowX - 1;
  static constexpr int kPlanesRead = Shape::kDepth + Shape::kWindowZ - 1;
  static constexpr int kPlanes = FoldsPlanes ? Shape::kDepth : kPlanesRead;

  const Bricks& bricks;
  const int rows;  // in all planes and slots
  Cell* const cells;
  BrickOrigin* const origins;  // by slot and lane
  int left;                    // the first result's column

  // Includes a barrier.
  __device__ __forceinline__ Tile(const Bricks& bricks, SharedArena& arena)
      : bricks(bricks),
        rows(bricks.slots * kPlanes * bricks.rows.value()),
        cells(arena.take<Cell>(whole_loads(rows) * Shape::kPitch)),
        origins(arena.take<BrickOrigin>(bricks.slots * kLanes)),
        row_offsets_(arena.take<Offset>(whole_loads(listed_rows()) * kLanes)),
        plane_offsets_(
            arena.take<Offset>(FoldsPlanes ? bricks.slots * kListedPlanes * kLanes : 0)) {
    uint32_t first = blockIdx.x;
    left = bricks.across.split(first) * Shape::kWidth;
    first *= bricks.slots * kLanes;
#pragma unroll 1
    for (int i = threadIdx.x; i < whole_loads(listed_rows()) * kLanes; i += Shape::kThreads) {
      list_row(first, i);
      has_constant_rows_ |= kHasConstant && row_offsets_[i] == kNone;
    }
    if constexpr (FoldsPlanes) {
#pragma unroll 1
      for (uint32_t i = Shape::kThreads - 1 - threadIdx.x;
           i < bricks.slots * kListedPlanes * kLanes; i += Shape::kThreads) {
        const uint32_t brick = first + i / (kListedPlanes * kLanes) * kLanes + i % kLanes;
        const int z = plane_of(locate_brick<Shape>(bricks, brick), i / kLanes % kListedPlanes);
        plane_offsets_[i] = kHasConstant && z < 0 ? kNone : z * bricks.z.stride;
      }
    }
    if constexpr (kHasConstant) {
      has_constant_rows_ = __syncthreads_or(has_constant_rows_);
    } else {
      __syncthreads();
    }
  }

  // No barrier follows.
  __device__ __forceinline__ void load(Rule& rule) const {
    constexpr int kRows = Shape::kRowsInFlight;
    const int columns = needed_columns();
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item / kColumns * kRows < rows; item += Shape::kThreads) {
      const int column = item % kColumns;
      const int row = item / kColumns * kRows;
      if (column >= columns) continue;
      const int x = source_of_column(column);
      if (kHasConstant && (x < 0 || has_constant_rows_)) {
        load_column<true>(rule, row, column, x);
      } else {
        load_column<false>(rule, row, column, x);
      }
    }
  }

  // fold(the cells of a column of planes, its results). No barrier follows.
  template <class Fold>
  __device__ __forceinline__ void load_folded(Rule& rule, Fold fold) const {
    const int columns = needed_columns();
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < listed_rows() * kColumns; item += Shape::kThreads) {
      const int column = item % kColumns;
      if (column >= columns) continue;
      uint32_t slot = item / kColumns;
      const Offset* row_offset = row_offsets_ + slot * kLanes;
      const int row = bricks.rows.split(slot);
      const int x = source_of_column(column);
      Offset offsets[kPlanesRead * kLanes];
      Input loaded[kPlanesRead * kLanes];
      read_aligned(plane_offsets_ + slot * kListedPlanes * kLanes, offsets);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const Offset start = row_offset[lane];
        const Anchor line(bricks, column_at(x) + start);
#pragma unroll
        for (int i = lane; i < kPlanesRead * kLanes; i += kLanes) {
          if (kHasConstant && (x < 0 || start == kNone)) offsets[i] = kNone;
          loaded[i] = fetch(line, offsets[i]);
        }
      }
      Cell planes[kPlanesRead];
      Cell results[Shape::kDepth];
#pragma unroll
      for (int i = 0; i < kPlanesRead; ++i)
        planes[i] = cell_of(rule, loaded, offsets, i, Anchor(bricks, column_at(x) + *row_offset));
      fold(planes, results);
      Cell* target = row_at(slot * kPlanes, row) + column;
#pragma unroll
      for (int i = 0; i < Shape::kDepth; ++i) target[i * plane_pitch()] = results[i];
    }
  }

  __device__ __forceinline__ int plane_pitch() const {
    return bricks.rows.value() * Shape::kPitch;
  }

  // `plane` counts through all slots.
  __device__ __forceinline__ Cell* row_at(int plane, int row) const {
    return cells + plane * plane_pitch() + row * Shape::kPitch;
  }

  __device__ __forceinline__ bool has_result(int column) const {
    return left + column < bricks.x.size;
  }

  __device__ __forceinline__ int needed_columns() const {
    return bricks.x.size - left + Shape::kWindowX - 1;
  }

  // From `row` down.
  static __device__ __forceinline__ int count_results(const BrickOrigin& origin, int plane,
                                                      int row) {
    return Shape::kDepth == 1 || plane < origin.planes ? origin.rows - row : 0;
  }

  __device__ __forceinline__ Offset output_offset(const BrickOrigin& origin, int plane, int row,
                                                  int column) const {
    return static_cast<Offset>(origin.output) +
           plane * static_cast<Offset>(bricks.z.output_stride) +
           row * static_cast<Offset>(bricks.y.output_stride) +
           (left + column) * static_cast<Offset>(bricks.x.output_stride);
  }

  // Calls visit(slot, plane, row, column) for each run of kRunY rows by `Columns` columns of
  // results. There are `runs` in a column of a brick's plane.
  template <int Columns, class Visit>
  __device__ __forceinline__ void for_each_run(const Divisor& runs, Visit visit) const {
    constexpr uint32_t kAcross = Shape::kWidth / Columns;
    const uint32_t items = bricks.slots * Shape::kDepth * runs.value() * kAcross;
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < items; item += Shape::kThreads) {
      const int column = item % kAcross * Columns;
      uint32_t plane = item / kAcross;
      const int row = runs.split(plane) * Shape::kRunY;
      if (has_result(column)) visit(plane / Shape::kDepth, plane % Shape::kDepth, row, column);
    }
  }

  // Writes output(lane, i, address) for the `Count` results from `row` down that lie in the image.
  template <class Output, int Count, class OutputAt>
  __device__ __forceinline__ void store(int slot, int plane, int row, int column,
                                        OutputAt output) const {
    // A second copy of a long run's stores gains nothing, and takes time to compile.
#pragma unroll(Count <= 8 ? 2 : 1)
    for (int lane = 0; lane < kLanes; ++lane) {
      const BrickOrigin& origin = origins[slot * kLanes + lane];
      const int count = count_results(origin, plane, row);
      const auto step = static_cast<Offset>(bricks.y.output_stride);
      const Offset first = output_offset(origin, plane, row, column);
      const Anchor target(bricks, static_cast<Output*>(bricks.output) + first);
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const Offset down = sizeof(Offset) == 4 ? bricks.row_steps[i] : i * step;
        store_if(i < count, target + down, output(lane, i, target + down));
      }
    }
  }

 private:
  using Input = typename Rule::Input;
  static constexpr bool kHasConstant = Shape::kBorder == Border::Constant;
  static constexpr Offset kNone = ~Offset{0};
  static constexpr int kListedPlanes = round_up(kPlanesRead, kRowsPerLoad);

  static __device__ __forceinline__ int whole_loads(int count) {
    return (count + kRowsPerLoad - 1) & -kRowsPerLoad;
  }

  __device__ __forceinline__ int listed_rows() const {
    return FoldsPlanes ? bricks.slots * bricks.rows.value() : rows;
  }

  __device__ __forceinline__ int plane_of(const BrickOrigin& origin, int plane) const {
    return source_along<Shape, Shape::kWindowZ>(bricks.z, origin.z - bricks.z.before + plane);
  }

  __device__ __forceinline__ void list_row(uint32_t first_brick, uint32_t entry) const {
    constexpr int kListed = FoldsPlanes ? 1 : kPlanes;
    uint32_t plane = min(entry / kLanes, listed_rows() - 1U);
    const int row = bricks.rows.split(plane);
    const int brick = plane / kListed * kLanes + entry % kLanes;
    const BrickOrigin origin = locate_brick<Shape>(bricks, first_brick + brick);
    if (row == 0 && plane % kListed == 0 && entry < listed_rows() * kLanes) origins[brick] = origin;
    const int z = FoldsPlanes || !Shape::kHasPlanes ? 0 : plane_of(origin, plane % kListed);
    const int y = source_along<Shape, Shape::kWindowY>(bricks.y, origin.y - bricks.y.before + row);
    row_offsets_[entry] = kHasConstant && (z | y) < 0
                              ? kNone
                              : origin.input + z * bricks.z.stride + y * bricks.y.stride;
  }

  __device__ __forceinline__ int source_of_column(int column) const {
    return source_along<Shape, Shape::kWindowX>(bricks.x, left - bricks.x.before + column);
  }

  __device__ __forceinline__ const Input* column_at(int x) const {
    return static_cast<const Input*>(bricks.input) +
           static_cast<Offset>(x) * static_cast<Offset>(bricks.x.stride);
  }

  // Most tiles of an image with a constant border do not meet it, and are spared the tests.
  template <bool MeetsConstant>
  __device__ __forceinline__ void load_column(Rule& rule, int row, int column, int x) const {
    constexpr int kRows = Shape::kRowsInFlight;
    const Anchor line(bricks, column_at(x));
    // The last part may have to repeat the one before.
    const auto row_of = [&](int part) { return min(row + part, whole_loads(rows) - kRowsPerLoad); };
    Input loaded[kRows / kRowsPerLoad][kRowsPerLoad * kLanes];
    Offset offsets[kRows / kRowsPerLoad][kRowsPerLoad * kLanes];
#pragma unroll
    for (int part = 0; part < kRows / kRowsPerLoad; ++part) {
      read_aligned(row_offsets_ + row_of(part * kRowsPerLoad) * kLanes, offsets[part]);
#pragma unroll
      for (int i = 0; i < kRowsPerLoad * kLanes; ++i) {
        if (MeetsConstant && x < 0) offsets[part][i] = kNone;
        loaded[part][i] = fetch<MeetsConstant>(line, offsets[part][i]);
      }
    }
#pragma unroll
    for (int part = 0; part < kRows / kRowsPerLoad; ++part) {
      Cell* target = cells + row_of(part * kRowsPerLoad) * Shape::kPitch + column;
#pragma unroll
      for (int i = 0; i < kRowsPerLoad; ++i)
        target[i * Shape::kPitch] =
            cell_of<MeetsConstant>(rule, loaded[part], offsets[part], i, line);
    }
  }

  template <bool MeetsConstant = kHasConstant>
  static __device__ __forceinline__ Input fetch(const Anchor<const Input>& line, Offset offset) {
    return MeetsConstant && offset == kNone ? Input{} : __ldg(line + offset);
  }

  template <bool MeetsConstant = kHasConstant>
  __device__ __forceinline__ Cell cell_of(Rule& rule, const Input* loaded, const Offset* offsets,
                                          int index, const Anchor<const Input>& line) const {
    typename Rule::Part parts[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      parts[lane] =
          widened(rule, loaded[index * kLanes + lane], line + offsets[index * kLanes + lane]);
      if (MeetsConstant && offsets[index * kLanes + lane] == kNone)
        parts[lane] = rule.constant(bricks.constant);
    }
    return rule.pack(parts);
  }

  Offset* const row_offsets_;
  Offset* const plane_offsets_;
  bool has_constant_rows_ = false;
};

}  // namespace thops::cuda
