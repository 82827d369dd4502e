#include <algorithm>

#include "cpu/filters/bands.h"
#include "cpu/filters/rank_tiles.h"
#include "cpu/filters/strategies.h"
#include "cpu/primitives/radix_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A larger tile has less halo to sort, and more cells to step over that are not in the window.
constexpr int64_t kWindowsPerTile = 12;
constexpr int64_t kMinTileCells = 1024;

template <class Key>
class TileWalker {
 public:
  static constexpr int64_t kBytesPerCell = 2 * (sizeof(Key) + sizeof(uint32_t)) + sizeof(int32_t);

  TileWalker(const RankProblem& problem, const TileCoordinates& tile)
      : problem_(problem),
        codec_(problem, false),
        tile_(tile),
        key_memory_(2 * tile.count()),
        coordinate_memory_(2 * tile.count()),
        places_(tile.count()),
        columns_(tile.extents[kX]) {}

  bool operator()(Offsets image, const int64_t (&origin)[kAxes], const int (&outputs)[kAxes]) {
    const Stencil& stencil = problem_.stencil;
    const bool is_lossy = load(image, origin);
    sort();
    for (int place = 0; place < tile_.count(); ++place)
      places_[tile_.cell(coordinates_[place])] = place;
    int first_nan = tile_.count();
    while (first_nan > 0 && codec_.is_nan(keys_[first_nan - 1])) --first_nan;

    const SortedTile<int32_t> sorted{tile_, coordinates_, places_.data(), first_nan};
    for (int z = 0; z < outputs[kZ]; ++z) {
      for (int y = 0; y < outputs[kY]; ++y) {
        Key* row = static_cast<Key*>(problem_.output) + image.output +
                   stencil.output_offset(origin[kZ] + z, origin[kY] + y, origin[kX]);
        sorted.walk(problem_.rule, z, y, 0, outputs[kX], [&](int x, int place) THOPS_INLINE_LAMBDA {
          row[x] = codec_.decode(place < 0 ? kMaxKey<Key> : keys_[place]);
        });
      }
    }
    return is_lossy;
  }

 private:
  bool load(Offsets image, const int64_t (&origin)[kAxes]) {
    const Stencil& stencil = problem_.stencil;
    const auto position = [&](int a, int at) { return origin[a] - stencil.axes[a].before + at; };
    for (int x = 0; x < tile_.extents[kX]; ++x)
      columns_[x] = stencil.offset_in_row(0, position(kX, x));
    const Key* input = static_cast<const Key*>(problem_.input) + image.input;
    bool is_lossy = codec_.constant_is_lossy();
    keys_ = key_memory_.data();
    coordinates_ = coordinate_memory_.data();
    int cell = 0;
    for (int z = 0; z < tile_.extents[kZ]; ++z) {
      for (int y = 0; y < tile_.extents[kY]; ++y) {
        const int64_t row = stencil.row_offset(position(kZ, z), position(kY, y));
        for (int x = 0; x < tile_.extents[kX]; ++x, ++cell) {
          keys_[cell] =
              codec_.read(input, (row | columns_[x]) < 0 ? kNoSource : row + columns_[x], is_lossy);
          coordinates_[cell] = tile_.pack(z, y, x);
        }
      }
    }
    return is_lossy;
  }

  void sort() {
    const KeysAndValues<Key, uint32_t> cells{keys_, coordinates_};
    const auto sorted = sort_by_key(cells, cells.from(tile_.count()), tile_.count());
    keys_ = sorted.keys;
    coordinates_ = sorted.values;
  }

  const RankProblem& problem_;
  WindowCodec<Key> codec_;
  TileCoordinates tile_;
  Buffer<Key> key_memory_;
  Buffer<uint32_t> coordinate_memory_;
  Buffer<int32_t> places_;
  Buffer<int64_t> columns_;
  Key* keys_ = nullptr;
  uint32_t* coordinates_ = nullptr;
};

template <class Key>
bool walk_tiles(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  const Stencil& stencil = problem.stencil;
  // All tiles together take two images, or what rings may. Large ones then leave some threads idle.
  const int64_t threads = available_threads();
  const int64_t budget = greater<int64_t>(2 * stencil.pixels() * sizeof(Key),
                                          greater<int64_t>(threads, 2) * kMaxRingBytes) /
                         TileWalker<Key>::kBytesPerCell;
  const int64_t most = lesser(budget, TileCoordinates::kMaxCount);
  const int64_t count = problem.rule.count;
  if (count > most - most / 8) return false;
  const int64_t wanted =
      std::clamp(budget / threads, 2 * count, greater(kWindowsPerTile * count, kMinTileCells));
  const TileShape shape = grow_tile(stencil, lesser(wanted, most));
  const TileCoordinates tile(stencil, shape.outputs);

  const int64_t grain = ceil_div(count_tiles(stencil, shape), budget / tile.count());
  for_each_tile(stencil, shape, grain, needs_restoring,
                [&] { return TileWalker<Key>(problem, tile); });
  return true;
}

}  // namespace

bool rank_by_walk(const RankProblem& problem, std::atomic<bool>& needs_restoring) {
  return with_key_type(
      problem.dtype, [&](auto key) { return walk_tiles<decltype(key)>(problem, needs_restoring); });
}

}  // namespace thops::cpu::THOPS_ISA
