#pragma once

#include "cuda/primitives/team.cuh"
#include "cuda/selection/sieve.cuh"

namespace thops::cuda {

// The bin that holds a rank, with the elements before it and through it.
struct BinHit {
  uint32_t bin;
  uint32_t before;
  uint32_t through;
};

// Where a search stands: the part of a slice that is known, or at first thought, to hold its rank.
// It is cut into `bins` bins. The first counts all that comes before the interval, and each end has
// a bin to itself, because a key that is very frequent will be at an end. Bin number `bins` stands
// for all that comes after.
template <class Key>
struct alignas(16) Interval {
  using Wide = WideKey<Key>;
  using Offset = std::make_unsigned_t<Wide>;

  enum class Stage : uint32_t {
    ByKey,
    ByPosition,  // among too many equal keys
    Gather,
    FindFirst,  // of equal keys
    Done
  };

  Wide low;
  Wide high;
  Stage stage;
  int shift;
  uint32_t first_position;
  uint32_t last_position;
  uint32_t before;
  uint32_t through;

  __device__ bool is_open() const { return stage <= Stage::ByPosition; }

  __device__ void start(Wide low_key, Wide high_key, uint32_t length, uint32_t bins) {
    *this = {low_key, high_key, Stage::ByKey, 0, 0, UINT32_MAX, 0, length};
    fit(bins);
  }

  // The smallest keys of a slice are far below the smallest of its sample.
  __device__ void extend_down(uint32_t bins) {
    const Offset room = Offset(low) - Offset(kMinKey<Key>);
    low = static_cast<Wide>(Offset(low) - (width() > room / 3 ? room : 3 * width()));
    fit(bins);
  }

  __device__ void fit(uint32_t bins) {
    shift = greater(bit_width(width()) - bit_width(bins - 1), 0);
    shift += (width() >> shift) > bins - 4;
  }

  // `position` is a function, or null in a search that never turns to positions.
  template <class Position>
  __device__ __forceinline__ uint32_t bin_of(Wide key, Position position, uint32_t bins) const {
    Offset offset = Offset(key) - Offset(low);
    Offset span = Offset(high) - Offset(low);
    bool is_before = key < low;
    if constexpr (!std::is_null_pointer_v<Position>) {
      if (stage == Stage::ByPosition && offset == 0) {
        offset = position() - first_position;
        span = last_position - first_position;
        is_before = position() < first_position;
      }
    }
    const uint32_t inner = offset == 0 ? 1 : static_cast<uint32_t>((offset - 1) >> shift) + 2;
    return is_before ? 0 : offset > span ? bins : offset == span && offset != 0 ? bins - 1 : inner;
  }

  __device__ void narrow(BinHit first, BinHit last, uint32_t length, uint32_t bins) {
    before = first.bin == 0 ? before : first.before;
    through = last.through;
    const Offset start = start_of(first.bin, bins);
    const Offset end = start_of(last.bin + 1, bins) - 1;
    if (stage == Stage::ByPosition) {
      last_position = last.bin == bins ? length - 1 : first_position + end;
      first_position += start;
    } else {
      high = last.bin == bins ? kMaxKey<Key> : static_cast<Wide>(Offset(low) + end);
      low = first.bin == 0 ? kMinKey<Key> : static_cast<Wide>(Offset(low) + start);
    }
  }

  // Equal keys are probably spread evenly, so that those up to `rank` come early.
  __device__ void turn_to_positions(uint32_t rank, uint32_t length) {
    const float share = 2.0F * (static_cast<float>(rank - before) + 16) / (through - before);
    last_position = lesser<uint64_t>(static_cast<uint64_t>(share * length), length - 1);
    stage = Stage::ByPosition;
  }

 private:
  __device__ Offset width() const {
    return stage == Stage::ByPosition ? last_position - first_position : Offset(high) - Offset(low);
  }

  // Wraps around to 0 for the bin after the widest interval.
  __device__ Offset start_of(uint32_t bin, uint32_t bins) const {
    if (bin <= 1) return 0;
    if (bin >= bins || width() == 0) return width() + 1;
    if (bin == bins - 1 || bin - 2 > (width() - 1) >> shift) return width();
    return 1 + (Offset{bin - 2} << shift);
  }
};

}  // namespace thops::cuda
