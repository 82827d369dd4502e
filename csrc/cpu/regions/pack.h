#pragma once

#include <algorithm>

#include "core/regions/runs.h"
#include "cpu/primitives/lane_masks.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

inline constexpr int64_t kWordsPerThread = 1024;

struct PackedPixels {
  uint64_t zeros;
  uint64_t others;
  uint64_t repeats;  // of the pixel before, if that was asked for
};

// Calls visit(word, its PackedPixels) on the host's threads. No bit is set past the last pixel.
template <bool FindsRepeats, class Visit>
void pack_pixels(const RegionImages& images, int words, Visit visit) {
  with_key_type(images.dtype, [&]<class Key>(Key) {
    const KeyCodec<Key> codec(images.dtype);
    const Vector<Key> zero = codec.encode(Vector<Key>{});
    parallel_for(words, kWordsPerThread, [&](int64_t begin, int64_t end) {
      for (int64_t word = begin; word < end; ++word) {
        const int64_t count = lesser<int64_t>(greater<int64_t>(images.pixels() - 64 * word, 0), 64);
        const Key* pixels = static_cast<const Key*>(images.input) + (count > 0 ? 64 * word : 0);
        Key padded[65];
        if (word == 0 || count < 64) {
          std::fill_n(padded, 65, 0);
          if (word > 0 && count > 0) padded[0] = pixels[-1];
          pixels = std::copy_n(pixels, count, padded + 1) - count;
        }
        uint64_t zeros = 0;
        uint64_t repeats = 0;
        for (int i = 0; i < 64; i += kLanes<Key>) {
          const Vector<Key> keys = codec.encode(load(pixels + i));
          zeros |= lanes_equal(keys, zero) << i;
          if (FindsRepeats) repeats |= lanes_equal(keys, codec.encode(load(pixels + i - 1))) << i;
        }
        visit(static_cast<int>(word),
              PackedPixels{zeros & first_bits(count), ~zeros & first_bits(count), repeats});
      }
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
