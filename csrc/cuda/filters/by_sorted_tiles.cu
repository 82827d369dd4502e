// The ranks and modes of core/filters/sorted_tile.h.
#include "core/filters/sorted_tile.h"
#include "cuda/filters/mask_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

using Cells = SortedCells<uint16_t>;

constexpr int kThreadChoices[] = {128, 512, kMaxBlockThreads};

struct SortedTiles {
  PixelBox box;
  Footprint footprint;
  bool ignores_border;
  bool finds_modes;
  const int* only_if;
  int outputs[kAxes];
  int64_t tiles[kAxes];
  int64_t count;
  Divisor extents[kAxes];
  int cells = 1;
  int results_each = 1;  // of a thread, in a row
  Divisor walks_per_row;
  Divisor rows;

  SortedTiles(const RankProblem& problem, const PixelBox& box, const int* modes_if)
      : box(box),
        footprint(problem.footprint),
        ignores_border(problem.ignores_border),
        finds_modes(modes_if != nullptr),
        only_if(modes_if) {}
};

// The sort's memory later holds the order, and behind that the places.
int64_t shared_bytes(int threads, int key_bytes) {
  return int64_t{threads} * (kSortBytes + kCellsPerThread * (key_bytes + 1) + key_bytes) + 32;
}

template <class Key, int Threads>
class SortingBlock {
 public:
  __device__ __forceinline__ SortingBlock(const MaskImages<Key>& images, const SortedTiles& plan,
                                          int64_t tile)
      : images_(images), plan_(plan) {
    SharedArena arena;
    order_ = reinterpret_cast<uint16_t*>(arena.take<std::byte>(kSortBytes * Threads));
    places_ = order_ + kCapacity;
    bits_ = arena.take<Key>(kCapacity + kCapacity / kWarpSize);
    taken_ = arena.take<uint8_t>(kCapacity + 1);
#pragma unroll
    for (int a = kX; a >= kZ; --a) {
      const int64_t rest = quotient(tile, plan.tiles[a]);
      origin_[a] = plan.box.along[a].begin + (tile - rest * plan.tiles[a]) * plan.outputs[a];
      tile = rest;
    }
    image_ = images.stencil.images.locate(tile);
  }

  __device__ __forceinline__ void run() const {
    bool is_lossy = false;
    const Cells cells = load_and_sort(is_lossy);
    if (plan_.finds_modes) find_modes(cells, is_lossy);
    const int walks = plan_.outputs[kZ] * plan_.outputs[kY] * plan_.walks_per_row.value();
    for (int walk = threadIdx.x; walk < walks && !plan_.finds_modes; walk += Threads) {
      const Row row = row_of(cells, walk);
      if (row.results <= 0) continue;
      cells.walk(images_.rule, row.corner, row.results, [&](int i, int place) {
        const Key key = place >= 0 ? key_at(order_[place]) : kMaxKey<Key>;
        const auto bits_at = [&](int cell) { return bits_[spaced(cell)]; };
        store(cells, row.output + i, row.corner + i, place == kEmptyWindow, key, is_lossy, bits_at);
      });
    }
  }

 private:
  static constexpr int kCapacity = Threads * kCellsPerThread;

  struct Row {
    int corner;
    int results;
    int64_t output;
  };

  __device__ __forceinline__ Row row_of(const Cells& cells, uint32_t walk) const {
    const int x = plan_.walks_per_row.split(walk) * plan_.results_each;
    const int y = plan_.rows.split(walk);
    const int z = walk;
    const auto left = [&](int a) {
      return static_cast<int>(
          lesser<int64_t>(plan_.box.along[a].end - origin_[a], plan_.outputs[a]));
    };
    return {z * cells.plane_cells + y * cells.row_cells + x,
            z < left(kZ) && y < left(kY) ? min(left(kX) - x, plan_.results_each) : 0,
            image_.output +
                images_.stencil.output_offset(origin_[kZ] + z, origin_[kY] + y, origin_[kX] + x)};
  }

  __device__ __forceinline__ Key key_of(Key bits) const {
    return images_.codec.encode(
        images_.codec.is_bool() && bits != 0 ? Key{1} << (8 * sizeof(Key) - 8) : bits);
  }

  __device__ __forceinline__ Key key_at(int cell) const {
    return key_of(bits_[spaced(cell)]);
  }

  __device__ __forceinline__ int64_t offset_of(uint32_t cell) const {
    const Stencil& stencil = images_.stencil;
    const auto position = [&](int a, int at) { return origin_[a] - stencil.axes[a].before + at; };
    const int x = plan_.extents[kX].split(cell);
    const int y = plan_.extents[kY].split(cell);
    return stencil.offset_in_row(stencil.row_offset(position(kZ, cell), position(kY, y)),
                                 position(kX, x));
  }

  __device__ __forceinline__ Key read(int64_t offset) const {
    Key bits = images_.constant;
    images_.with_element([&](auto type) {
      const auto* image = static_cast<const decltype(type)*>(images_.input) + image_.input;
      if (offset != kNoSource) bits = Key{__ldg(image + offset)} << 8 * (sizeof(Key) - sizeof type);
    });
    return bits;
  }

  // In a tile that `is_lossy`, a zero or a NaN gets the bits of the first such cell of its window.
  template <class BitsAt>
  __device__ __forceinline__ void store(const Cells& cells, int64_t offset, int corner,
                                        bool is_empty, Key key, bool is_lossy,
                                        BitsAt bits_at) const {
    Key bits = is_empty ? images_.constant : images_.codec.decode(key);
    bool is_open = is_lossy && !is_empty && (key == 0 || key == kMaxKey<Key>);
    for (int i = 0; is_open && i < plan_.footprint.count; ++i) {
      const FootprintRun run = plan_.footprint.runs[i];
      for (int x = 0, first = corner + cells.start_of(run); is_open && x < run.length; ++x) {
        bits = bits_at(first + x);
        is_open = key_of(bits) != key || places_[first + x] == Cells::kAbsent;
      }
    }
    images_.with_element([&](auto type) {
      static_cast<decltype(type)*>(images_.output)[offset] =
          bits >> 8 * (sizeof(Key) - sizeof type);
    });
  }

  // Meanwhile `taken_` says which cells are absent.
  __device__ __forceinline__ bool load(bool& is_lossy) const {
    bool has_absent = false;
#pragma unroll 4
    for (int cell = threadIdx.x; cell < plan_.cells; cell += Threads) {
      const int64_t offset = offset_of(cell);
      const Key bits = read(offset);
      is_lossy |= images_.codec.is_floating() && images_.codec.is_lossy(bits);
      bits_[spaced(cell)] = bits;
      taken_[cell] = offset == kNoSource && plan_.ignores_border;
      has_absent |= offset == kNoSource && plan_.ignores_border;
    }
    is_lossy = __syncthreads_or(is_lossy);
    return __syncthreads_or(has_absent);
  }

  __device__ __forceinline__ Cells load_and_sort(bool& is_lossy) const {
    const int count = plan_.cells;
    const bool has_absent = load(is_lossy);
    sort_cells<Threads>(
        count, images_.ordinal_bits(),
        [&](int cell) { return images_.ordinal_of(bits_[spaced(cell)]); }, order_);
    __syncthreads();
    int first_nan = count;
    if (images_.codec.is_nan(key_at(order_[count - 1]))) {
      for (int low = 0; low < first_nan;) {
        const int middle = (low + first_nan) / 2;
        images_.codec.is_nan(key_at(order_[middle])) ? first_nan = middle : low = middle + 1;
      }
    }
    __syncthreads();
    for (int place = threadIdx.x; place < count; place += Threads) {
      const int cell = order_[place];
      const bool is_absent = has_absent && taken_[cell] != 0;
      places_[cell] = is_absent ? Cells::kAbsent : place;
      // A mode still needs the keys in their order.
      if (is_absent && !plan_.finds_modes) order_[place] = Cells::kAbsent;
    }
    const int row_cells = plan_.extents[kX].value();
    const Cells cells{order_,
                      places_,
                      taken_,
                      static_cast<uint32_t>(count),
                      plan_.footprint,
                      row_cells,
                      row_cells * static_cast<int>(plan_.extents[kY].value()),
                      count,
                      first_nan,
                      has_absent};
    __syncthreads();
    for (int cell = threadIdx.x; cell <= count; cell += Threads) taken_[cell] = 0;
    __syncthreads();
    for (int i = threadIdx.x / kWarpSize; i < plan_.footprint.count; i += Threads / kWarpSize) {
      const FootprintRun run = plan_.footprint.runs[i];
      for (int x = threadIdx.x % kWarpSize; x < run.length; x += kWarpSize)
        taken_[cells.start_of(run) + x] = 1;
    }
    __syncthreads();
    return cells;
  }

  // The ends of the groups take the memory of the keys, so a result is read from the image again.
  __device__ __forceinline__ void find_modes(const Cells& cells, bool is_lossy) const {
    uint16_t ends[kCellsPerThread];
#pragma unroll 1
    for (int i = 0; i < kCellsPerThread; ++i)
      ends[i] = end_of_group(lesser<int>(threadIdx.x + i * Threads, cells.count - 1));
    __syncthreads();
    auto* const group_ends = reinterpret_cast<uint16_t*>(bits_);
    uint16_t* const first_cells = group_ends + kCapacity;
#pragma unroll 1
    for (int i = 0; i < kCellsPerThread; ++i) {
      const int place = threadIdx.x + i * Threads;
      if (place >= cells.count) break;
      group_ends[place] = ends[i];
      first_cells[place] = order_[place];
      if (places_[order_[place]] == Cells::kAbsent) order_[place] = Cells::kAbsent;
    }
    __syncthreads();
    const int results = plan_.outputs[kZ] * plan_.outputs[kY] * plan_.outputs[kX];
    for (int result = threadIdx.x; result < results; result += Threads) {
      const Row row = row_of(cells, result);
      if (row.results <= 0) continue;
      const int place = cells.find_mode(images_.rule, group_ends, row.corner);
      const auto bits_at = [&](int cell) { return read(offset_of(cell)); };
      store(cells, row.output, row.corner, place < 0, key_of(bits_at(first_cells[max(place, 0)])),
            is_lossy, bits_at);
    }
  }

  __device__ __forceinline__ int end_of_group(int place) const {
    const Key key = key_at(order_[place]);
    int end = plan_.cells;
    for (int low = place + 1, middle = low; low < end; middle = (low + end) / 2)
      key_at(order_[middle]) > key ? end = middle : low = middle + 1;
    return end;
  }

  const MaskImages<Key>& images_;
  const SortedTiles& plan_;
  uint16_t* order_;
  uint16_t* places_;
  Key* bits_;  // of each cell, at the top
  uint8_t* taken_;
  int64_t origin_[kAxes];
  Offsets image_;
};

template <class Key, int Threads>
__global__ void __launch_bounds__(Threads)
    sort_tiles(const __grid_constant__ MaskImages<Key> images,
               const __grid_constant__ SortedTiles plan) {
  if (plan.only_if != nullptr && *plan.only_if == 0) return;
  for (int64_t tile = blockIdx.x; tile < plan.count; tile += gridDim.x) {
    SortingBlock<Key, Threads>(images, plan, tile).run();
    __syncthreads();
  }
}

int key_bytes(const RankProblem& problem) {
  return greater(width_of(problem.dtype), 4);
}

// Enough for several windows if the device has room, or 0 if not even one fits.
int threads_for(const Context& context, const RankProblem& problem, int windows) {
  int chosen = 0;
  for (const int threads : kThreadChoices) {
    if (shared_bytes(threads, key_bytes(problem)) > dynamic_shared_limit(context)) break;
    if (problem.stencil.window_count() <= threads * kCellsPerThread) chosen = threads;
    if (problem.stencil.window_count() * windows <= threads * kCellsPerThread) break;
  }
  return chosen;
}

void launch_tiles(Context& context, const RankProblem& problem, const PixelBox& box,
                  const int* modes_if) {
  const bool finds_modes = modes_if != nullptr;
  const int threads = threads_for(context, problem, finds_modes ? 2 : 4);
  const Stencil part = box.as_stencil(problem.stencil);
  // A mode steps over all the cells, and a rank over more the more there are.
  const int64_t wanted = (finds_modes ? 2 : 16) * part.window_count() + 2 * threads;
  const TileShape shape = grow_tile(part, lesser<int64_t>(threads * kCellsPerThread, wanted));
  SortedTiles plan(problem, box, modes_if);
  plan.count = count_tiles(part, shape);
  plan.rows = Divisor(shape.outputs[kY]);
  for (int a = 0; a < kAxes; ++a) {
    plan.outputs[a] = shape.outputs[a];
    plan.tiles[a] = ceil_div(part.axes[a].size, shape.outputs[a]);
    plan.extents[a] = Divisor(shape.outputs[a] + part.axes[a].window - 1);
    plan.cells *= static_cast<int>(plan.extents[a].value());
  }
  const int walks = greater(threads / (shape.outputs[kZ] * shape.outputs[kY]), 1);
  if (!finds_modes) plan.results_each = static_cast<int>(ceil_div(shape.outputs[kX], walks));
  plan.walks_per_row = Divisor(ceil_div(shape.outputs[kX], plan.results_each));
  const int64_t most = finds_modes ? 8 * context.device.multiprocessors : INT32_MAX;
  with_register_key(problem.dtype, [&]<class Key>(Key) {
    const auto kernel = threads == kThreadChoices[0]   ? sort_tiles<Key, kThreadChoices[0]>
                        : threads == kThreadChoices[1] ? sort_tiles<Key, kThreadChoices[1]>
                                                       : sort_tiles<Key, kThreadChoices[2]>;
    launch(context, kernel, {lesser(plan.count, most), threads, shared_bytes(threads, sizeof(Key))},
           MaskImages<Key>(problem, nullptr), plan);
  });
}

}  // namespace

bool fits_sorted_tiles(const Context& context, const RankProblem& problem) {
  return threads_for(context, problem, 1) != 0;
}

void ranks_by_sorted_tiles(Context& context, const RankProblem& problem, const PixelBox& box) {
  launch_tiles(context, problem, box, nullptr);
}

void modes_by_sorted_tiles(Context& context, const RankProblem& problem, const int* only_if) {
  launch_tiles(context, problem, PixelBox(problem.stencil), only_if);
}

}  // namespace thops::cuda
