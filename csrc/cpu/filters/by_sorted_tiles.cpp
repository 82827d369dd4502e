// The ranks and modes of core/filters/sorted_tile.h.
#include "core/filters/sorted_tile.h"
#include "cpu/filters/rank_tiles.h"
#include "cpu/filters/strategies.h"
#include "cpu/primitives/radix_sort.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class TileSorter {
 public:
  TileSorter(const RankProblem& problem, const PixelBox& box, const TileShape& shape,
             bool finds_modes)
      : problem_(problem),
        box_(box),
        codec_(problem, false),
        finds_modes_(finds_modes),
        extents_{extent(shape, kZ), extent(shape, kY), extent(shape, kX)},
        cell_count_(int64_t{extents_[kZ]} * extents_[kY] * extents_[kX]),
        key_memory_(2 * cell_count_),
        cell_memory_(2 * cell_count_),
        places_(cell_count_),
        taken_(cell_count_ + 1),
        columns_(extents_[kX]) {
    sorted_.places = places_.data();
    sorted_.taken = taken_.data();
    sorted_.span = static_cast<uint32_t>(cell_count_);
    sorted_.footprint = problem.footprint;
    sorted_.row_cells = extents_[kX];
    sorted_.plane_cells = extents_[kY] * extents_[kX];
    std::fill_n(taken_.data(), cell_count_ + 1, 0);
    for (const FootprintRun& run : problem.footprint)
      std::fill_n(&taken_[sorted_.start_of(run)], run.length, 1);
  }

  // Returns whether it met a -0 or a NaN.
  bool operator()(Offsets image, const int64_t (&in_box)[kAxes], const int (&outputs)[kAxes]) {
    int64_t origin[kAxes];
    for (int a = 0; a < kAxes; ++a) origin[a] = box_.along[a].begin + in_box[a];
    bool is_lossy = load(image, origin);
    sort();
    const SortedCells<uint32_t> sorted = sorted_;
    for (int z = 0; z < outputs[kZ]; ++z) {
      for (int y = 0; y < outputs[kY]; ++y) {
        Key* row = static_cast<Key*>(problem_.output) + image.output +
                   problem_.stencil.output_offset(origin[kZ] + z, origin[kY] + y, origin[kX]);
        const auto emit = [&](int x, int place) THOPS_INLINE_LAMBDA {
          is_lossy |= place == kEmptyWindow && codec_.constant_is_lossy();
          const Key other = place == kEmptyWindow ? codec_.constant() : kMaxKey<Key>;
          row[x] = codec_.decode(place >= 0 ? keys_[place] : other);
        };
        const int corner = z * sorted.plane_cells + y * sorted.row_cells;
        if (!finds_modes_) sorted.walk(problem_.rule, corner, outputs[kX], emit);
        for (int x = 0; finds_modes_ && x < outputs[kX]; ++x)
          emit(x, sorted.find_mode(problem_.rule, group_ends_, corner + x));
      }
    }
    return is_lossy;
  }

 private:
  int extent(const TileShape& shape, int a) const {
    return shape.outputs[a] + problem_.stencil.axes[a].window - 1;
  }

  // It lists only the cells that are present.
  bool load(Offsets image, const int64_t (&origin)[kAxes]) {
    const Stencil& stencil = problem_.stencil;
    const auto position = [&](int a, int at) { return origin[a] - stencil.axes[a].before + at; };
    for (int x = 0; x < extents_[kX]; ++x) columns_[x] = stencil.offset_in_row(0, position(kX, x));
    const Key* input = static_cast<const Key*>(problem_.input) + image.input;
    bool is_lossy = codec_.constant_is_lossy() && !problem_.ignores_border;
    int count = 0;
    uint32_t cell = 0;
    for (int z = 0; z < extents_[kZ]; ++z) {
      for (int y = 0; y < extents_[kY]; ++y) {
        const int64_t row = stencil.row_offset(position(kZ, z), position(kY, y));
        for (int x = 0; x < extents_[kX]; ++x, ++cell) {
          const bool is_outside = (row | columns_[x]) < 0;
          key_memory_[count] =
              codec_.read(input, is_outside ? kNoSource : row + columns_[x], is_lossy);
          cell_memory_[count] = cell;
          count += !is_outside || !problem_.ignores_border;
        }
      }
    }
    sorted_.count = count;
    sorted_.has_absent = count < cell_count_;
    return is_lossy;
  }

  void sort() {
    const int count = sorted_.count;
    const KeysAndValues<Key, uint32_t> loaded{key_memory_.data(), cell_memory_.data()};
    const auto [keys, cells] = sort_by_key(loaded, loaded.from(cell_count_), count);
    keys_ = keys;
    sorted_.cells = cells;
    if (sorted_.has_absent) std::fill_n(places_.data(), cell_count_, sorted_.kAbsent);
    for (int place = 0; place < count; ++place) places_[cells[place]] = place;
    sorted_.first_nan = count;
    while (sorted_.first_nan > 0 && codec_.is_nan(keys[sorted_.first_nan - 1])) --sorted_.first_nan;
    group_ends_ = cell_memory_.data() + (cells == cell_memory_.data() ? cell_count_ : 0);
    for (int place = count - 1; finds_modes_ && place >= 0; --place) {
      const bool is_last = place == count - 1 || keys[place] != keys[place + 1];
      group_ends_[place] = is_last ? place + 1 : group_ends_[place + 1];
    }
  }

  const RankProblem& problem_;
  const PixelBox& box_;
  WindowCodec<Key> codec_;
  bool finds_modes_;
  int extents_[kAxes];
  int64_t cell_count_;
  Buffer<Key> key_memory_;
  Buffer<uint32_t> cell_memory_;
  Buffer<uint32_t> places_;
  Buffer<uint8_t> taken_;
  Buffer<int64_t> columns_;
  SortedCells<uint32_t> sorted_{};
  const Key* keys_ = nullptr;
  uint32_t* group_ends_ = nullptr;
};

}  // namespace

void by_sorted_tiles(const RankProblem& problem, const PixelBox& box, bool finds_modes,
                     std::atomic<bool>& needs_restoring) {
  // A larger tile has less halo to sort, and more cells to step over. A mode steps over them all.
  const int64_t window = problem.stencil.window_count();
  const int64_t roomy = greater(std::clamp<int64_t>(8 * window, 512, 1 << 17), 2 * window);
  const int64_t cells = finds_modes ? 3 * window / 2 : roomy;
  const Stencil part = box.as_stencil(problem.stencil);
  const TileShape shape = grow_tile(part, cells);
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    for_each_tile(part, shape, grain_for(cells, 4096), needs_restoring,
                  [&] { return TileSorter<Key>(problem, box, shape, finds_modes); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
