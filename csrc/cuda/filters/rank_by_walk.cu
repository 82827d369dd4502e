#include <cub/block/block_radix_sort.cuh>

#include "core/filters/rank_walk.h"
#include "cuda/filters/key_tile.cuh"
#include "cuda/filters/strategies.h"

namespace thops::cuda {
namespace {

constexpr int kItems = 16;  // cells of the tile for each thread
constexpr int kDigitBits = 5;

// A small tile leaves room for several blocks on a multiprocessor, but has more halo to sort.
constexpr int kSmallTileThreads = 256;
constexpr int kLargeTileThreads = 1024;

// The most cells that a tile may sort for each of its results. Past the first limit the large tile
// is faster than the small one. Past the others, the call is left to bisection.
constexpr int kCellsWorthSmallTile = 4;
constexpr int kMaxCellsOfLargeTile = 2000;
constexpr int kMaxCellsOfSmallTile = 500;

// One spare cell after every 32 lets threads read their runs of kItems without bank conflicts.
THOPS_INLINE constexpr int spaced(int cell) {
  return cell + cell / kWarpSize;
}

template <class Key, int Threads>
using TileSort = cub::BlockRadixSort<Key, Threads, kItems, uint16_t, kDigitBits>;

struct WalkArguments {
  WindowRank rule;
  TileCoordinates tile;
  int outputs[kAxes];
  Divisor tiles[kAxes];
  Divisor extent_x;
  Divisor extent_y;
};

template <class Key, int Threads>
constexpr int64_t kSharedBytes = greater(sizeof(typename TileSort<Key, Threads>::TempStorage),
                                         Threads* kItems*(sizeof(uint32_t) + sizeof(uint16_t)));

template <class Key, int Threads>
__global__ void __launch_bounds__(Threads)
    walk_tiles(const __grid_constant__ KeyImages<Key> images,
               const __grid_constant__ WalkArguments arguments) {
  const Stencil& stencil = images.stencil;
  const TileCoordinates& tile = arguments.tile;
  uint32_t rest = blockIdx.x;
  int64_t origin[kAxes];
#pragma unroll
  for (int a = kX; a >= kZ; --a)
    origin[a] = int64_t{arguments.tiles[a].split(rest)} * arguments.outputs[a];
  const Offsets image = stencil.images.locate(rest);

  bool is_lossy = false;
  const auto key_at = [&](uint32_t packed) {
    const auto position = [&](int a) {
      return origin[a] - stencil.axes[a].before + tile.unpack(packed, a);
    };
    const int64_t offset =
        stencil.offset_in_row(stencil.row_offset(position(kZ), position(kY)), position(kX));
    Key key;
    images.with_element([&](auto type) {
      key = images.codec.read(static_cast<const decltype(type)*>(images.input) + image.input,
                              offset, is_lossy);
    });
    return key;
  };
  const auto pack = [&](uint32_t index) {
    const uint32_t x = arguments.extent_x.split(index);
    const uint32_t y = arguments.extent_y.split(index);
    return tile.pack(index, y, x);
  };

  // The sort is stable, so the filler stays behind every key of the tile.
  SharedArena arena;
  Key* loaded = SharedArena().take<Key>(0);
  int nans = 0;
  __shared__ int all_nans;
  if (threadIdx.x == 0) all_nans = 0;
#pragma unroll 2
  for (int i = threadIdx.x; i < Threads * kItems; i += Threads) {
    const Key key = i < tile.count() ? key_at(pack(i)) : kMaxKey<Key>;
    loaded[spaced(i)] = key;
    nans += i < tile.count() && images.codec.is_nan(key);
  }
  images.report(is_lossy);
  if (nans > 0) atomicAdd(&all_nans, nans);
  Key keys[kItems];
  uint16_t indices[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    indices[i] = threadIdx.x * kItems + i;
    keys[i] = loaded[spaced(indices[i])];
  }
  __syncthreads();
  // A NaN's key and infinity's differ in the element's own bits too.
  TileSort<Key, Threads>(*SharedArena().take<typename TileSort<Key, Threads>::TempStorage>(0))
      .SortBlockedToStriped(keys, indices, images.codec.unused_bits());
  __syncthreads();

  uint32_t* coordinates = arena.take<uint32_t>(Threads * kItems);
  uint16_t* places = arena.take<uint16_t>(0);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int place = i * Threads + threadIdx.x;
    if (place >= tile.count()) break;
    const uint32_t packed = pack(indices[i]);
    coordinates[place] = packed;
    places[tile.cell(packed)] = place;
  }
  __syncthreads();

  // Neighbouring threads take neighbouring rows, and those are cut so that every thread has a
  // piece.
  int sizes[kAxes];
#pragma unroll
  for (int a = 0; a < kAxes; ++a)
    sizes[a] = lesser<int64_t>(stencil.axes[a].size - origin[a], arguments.outputs[a]);
  const int rows = sizes[kZ] * sizes[kY];
  const int pieces = greater(Threads / rows, 1);
  const int length = (sizes[kX] + pieces - 1) / pieces;
  const SortedTile<uint16_t> sorted{tile, coordinates, places, tile.count() - all_nans};
  for (int item = threadIdx.x; item < rows * pieces; item += Threads) {
    const int z = item % rows / sizes[kY];
    const int y = item % rows % sizes[kY];
    const int begin = item / rows * length;
    if (begin >= sizes[kX]) break;
    const int64_t row =
        image.output + stencil.output_offset(origin[kZ] + z, origin[kY] + y, origin[kX]);
    sorted.walk(arguments.rule, z, y, begin, lesser(begin + length, sizes[kX]),
                [&](int x, int place) {
                  images.store(row + x, place < 0 ? kMaxKey<Key> : key_at(coordinates[place]));
                });
  }
}

// False if the tile would be nearly all halo.
template <class Key, int Threads>
bool launch_walk(Context& context, const RankProblem& problem, int* needs_restoring,
                 int max_cells_per_result) {
  const Stencil& stencil = problem.stencil;
  constexpr int kCapacity = Threads * kItems;
  constexpr int64_t kBytes =
      greater<int64_t>(kSharedBytes<Key, Threads>, spaced(kCapacity) * sizeof(Key));
  if (kBytes > dynamic_shared_limit(context) || problem.rule.count > kCapacity) return false;
  const TileShape shape = grow_tile(stencil, kCapacity);
  const int64_t outputs = int64_t{shape.outputs[kZ]} * shape.outputs[kY] * shape.outputs[kX];
  const TileCoordinates tile(stencil, shape.outputs);
  if (tile.count() > max_cells_per_result * outputs) return false;

  WalkArguments arguments{
      problem.rule, tile, {}, {}, Divisor(tile.extents[kX]), Divisor(tile.extents[kY])};
  int64_t blocks = stencil.images.count();
  for (int a = 0; a < kAxes; ++a) {
    arguments.outputs[a] = shape.outputs[a];
    arguments.tiles[a] = Divisor(ceil_div(stencil.axes[a].size, shape.outputs[a]));
    blocks *= arguments.tiles[a].value();
  }
  launch(context, walk_tiles<Key, Threads>, {blocks, Threads, kBytes},
         KeyImages<Key>(problem, false, needs_restoring), arguments);
  return true;
}

}  // namespace

bool rank_by_walk(Context& context, const RankProblem& problem, int* needs_restoring) {
  bool fits = false;
  with_register_key(problem.dtype, [&](auto type) {
    using Key = decltype(type);
    // The last is for a device whose shared memory cannot hold the large tile.
    fits = launch_walk<Key, kSmallTileThreads>(context, problem, needs_restoring,
                                               kCellsWorthSmallTile) ||
           launch_walk<Key, kLargeTileThreads>(context, problem, needs_restoring,
                                               kMaxCellsOfLargeTile) ||
           launch_walk<Key, kSmallTileThreads>(context, problem, needs_restoring,
                                               kMaxCellsOfSmallTile);
  });
  return fits;
}

}  // namespace thops::cuda
