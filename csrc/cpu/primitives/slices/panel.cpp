#include "cpu/primitives/slices/panel.h"

#include "core/primitives/key_hash.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Each stretch costs a call and a few mispredicted branches, so none should be much shorter.
constexpr int64_t kShortestStretch = 1024;

}  // namespace

int slices_per_panel_tile(const SlicePlan& plan, int element_bytes) {
  return slices_per_tile(plan, element_bytes, element_bytes == 1 ? 2048 : kShortestStretch);
}

PanelSplit split_into_panels(const SlicePlan& plan, int element_bytes) {
  const int64_t threads = available_threads();
  const int64_t width = slices_per_panel_tile(plan, element_bytes);
  const int64_t tiles = ceil_div(plan.slices, width);
  const int64_t most =
      std::min({threads, plan.length / kShortestStretch, plan.length * width / kMinSplitRowLength});
  // The last tile may be nearly empty, so the time is judged by the slices and not by the tiles.
  const auto is_balanced = [&](int64_t parts) {
    const int64_t busiest = ceil_div(tiles * parts, threads) * width;
    return 8 * busiest * threads <= 9 * plan.slices * parts;
  };
  if (most < 2 || is_balanced(1)) return {width, 1};
  // Narrower tiles cost less than the states of several parts, until most of their lines are
  // shared.
  const int64_t even_width = ceil_div(plan.slices, round_up(tiles, threads));
  if (2 * even_width * element_bytes >= 3 * kCacheLineBytes) return {even_width, 1};
  int64_t parts = 2;
  while (parts < most && !is_balanced(parts)) ++parts;
  return {plan.slices, parts};
}

template <class Key>
void Panel<Key>::place(int64_t first, int64_t slices, int64_t parts) {
  first_ = first;
  parts_ = parts;
  is_open_.assign(slices, 1);
  at_.resize(slices);
  SliceCursor cursor(memory_.plan, first);
  for (SliceOffsets& at : at_) at = cursor.next();
}

template <class Key>
int64_t Panel<Key>::place_tile(RowTile<Key>& tile, int64_t first, int64_t last,
                               int64_t positions) const {
  // Narrow tiles stay smaller, as they gain nothing from longer stretches.
  constexpr int64_t kLongestStretchBytes = 16 << 10;
  const int64_t longest = lesser(kTileBytes / (last - first), kLongestStretchBytes) / sizeof(Key);
  const int64_t length = round_up(even_part(positions, longest), 64);
  SliceCursor cursor(memory_.plan, first_ + first);
  tile.place(cursor, static_cast<int>(last - first), length);
  return length;
}

template <class Key>
void Panel<Key>::sample(int64_t slice, int64_t count, Key* bits) const {
  const SliceOffsets at = at_[slice];
  const int64_t length = memory_.plan.length;
  parallel_for(count, parts_ > 1 ? 1024 : count, [&](int64_t begin, int64_t end) {
    constexpr int kBatch = 256;
    for (int64_t first = begin; first < end; first += kBatch) {
      uint32_t positions[kBatch];
      for (uint32_t i = 0; i < kBatch; ++i)
        positions[i] = sample_position(static_cast<uint32_t>(first) + i, length);
      const int64_t size = lesser<int64_t>(kBatch, end - first);
      for (int64_t i = 0; i < size; ++i) bits[first + i] = *input_.address_of(at, positions[i]);
    }
  });
}

#define THOPS_INSTANTIATE(Key) template class Panel<Key>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
