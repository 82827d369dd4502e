#pragma once

#include "core/primitives/ordered_key.h"

namespace thops::cuda {

// A key with its position, ordered by key and then by position. All ones is the last of all. A key
// narrower than 4 bytes shares a word with its position, which must then fit in the rest.
template <class Key>
class PlacedKey {
  using Packed = std::conditional_t<sizeof(Key) == 4, uint64_t, uint32_t>;
  static constexpr int kPositionBits = 8 * (sizeof(Packed) - sizeof(Key));

 public:
  PlacedKey() = default;
  THOPS_INLINE PlacedKey(Key key, uint32_t position)
      : packed_(Packed{key_ordinal(key)} << kPositionBits | position) {}

  THOPS_INLINE static PlacedKey last() {
    return {kMaxKey<Key>, static_cast<uint32_t>((Packed{1} << kPositionBits) - 1)};
  }

  THOPS_INLINE Key key() const { return key_at_ordinal<Key>(packed_ >> kPositionBits); }
  THOPS_INLINE uint32_t position() const { return packed_ & ((Packed{1} << kPositionBits) - 1); }
  THOPS_INLINE bool operator<(PlacedKey other) const { return packed_ < other.packed_; }

 private:
  Packed packed_;
};

// Three words, which alignment would make four if the key were one number.
template <>
class PlacedKey<int64_t> {
 public:
  PlacedKey() = default;
  THOPS_INLINE PlacedKey(int64_t key, uint32_t position)
      : high_(key_ordinal(key) >> 32), low_(static_cast<uint32_t>(key)), position_(position) {}

  THOPS_INLINE static PlacedKey last() { return {kMaxKey<int64_t>, UINT32_MAX}; }

  THOPS_INLINE int64_t key() const { return key_at_ordinal<int64_t>(ordinal()); }
  THOPS_INLINE uint32_t position() const { return position_; }
  THOPS_INLINE bool operator<(PlacedKey other) const {
    return (ordinal() < other.ordinal()) |
           ((ordinal() == other.ordinal()) & (position_ < other.position_));
  }

 private:
  THOPS_INLINE uint64_t ordinal() const { return uint64_t{high_} << 32 | low_; }

  uint32_t high_;
  uint32_t low_;
  uint32_t position_;
};

// For any position.
template <class Key>
using FarPlacedKey = PlacedKey<WideKey<Key>>;

// Where the first item with the key of sorted[rank] is.
template <class Item>
THOPS_INLINE uint32_t start_of_run(const Item* sorted, uint32_t rank) {
  const auto key = sorted[rank].key();
  if (rank == 0 || sorted[rank - 1].key() != key) return rank;
  uint32_t low = 0;
  while (low < rank) {
    const uint32_t middle = low + (rank - low) / 2;
    if (sorted[middle].key() == key) {
      rank = middle;
    } else {
      low = middle + 1;
    }
  }
  return rank;
}

}  // namespace thops::cuda
