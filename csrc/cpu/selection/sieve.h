#pragma once

#include "core/primitives/ordered_key.h"
#include "cpu/primitives/compress.h"
#include "cpu/primitives/lane_masks.h"

namespace thops::cpu::THOPS_ISA {

// Picks out the elements of a block that pass a test. The test runs at the elements' own width and
// leaves a bit for each, so that only those that pass cost anything more.
template <class Key>
class Sieve {
 public:
  static constexpr int kBlock = 2048;

  // test(keys, valid) gives the bits of the lanes that pass. Only the lanes in `valid` hold keys.
  template <class Test>
  THOPS_INLINE Sieve(KeyCodec<Key> codec, const Key* bits, int count, Test test) {
    constexpr int kWidth = kLanes<Key>;
    const int whole = count / kWordBits;
    uint32_t used = 0;
    for (int word = 0; word < whole; ++word) {
      const Key* source = bits + word * kWordBits;
      uint64_t passed = 0;
      unroll<kWordBits / kWidth>([&](auto i) THOPS_INLINE_LAMBDA {
        if (i * kVectorBytes % kCacheLineBytes == 0) prefetch_ahead(source + i * kWidth);
        passed |= test(codec.encode(load(source + i * kWidth)), ~uint64_t{0}) << i * kWidth;
      });
      words_[word] = passed;
      used |= uint32_t{passed != 0} << word;
    }
    if (count % kWordBits != 0) {
      uint64_t passed = 0;
      for (int i = whole * kWordBits; i < count; i += kWidth) {
        const uint64_t valid = first_bits(count - i);
        passed |= (test(codec.encode(load_first(bits + i, count - i)), valid) & valid)
                  << i % kWordBits;
      }
      words_[whole] = passed;
      used |= uint32_t{passed != 0} << whole;
    }
    used_words_ = used;
  }

  bool is_empty() const { return used_words_ == 0; }

  // Offsets past the end of the list may be overwritten.
  using Offsets = int32_t[kBlock + kLanes<int32_t>];

  // Lists the offsets of the elements that passed, ascending, and returns how many there are.
  THOPS_INLINE int list(Offsets& offsets) const {
    constexpr int kWidth = kLanes<int32_t>;
    int32_t* end = offsets;
    for_each_bit(used_words_, [&](int word) THOPS_INLINE_LAMBDA {
      const uint64_t passed = words_[word];
      const uint64_t later = passed & (passed - 1);
      if ((later & (later - 1)) == 0) {
        end[0] = word * kWordBits + std::countr_zero(passed);
        end[1] = word * kWordBits + std::countr_zero(later);
        end += 1 + (later != 0);
        return;
      }
      const Vector<int32_t> first = lane_numbers<int32_t>() + word * kWordBits;
      unroll<kWordBits / kWidth>([&](auto i) THOPS_INLINE_LAMBDA {
        end = append_lanes(end, first + i * kWidth, passed >> i * kWidth & first_bits(kWidth));
      });
    });
    return static_cast<int>(end - offsets);
  }

 private:
  static constexpr int kWordBits = 64;

  uint64_t words_[kBlock / kWordBits];
  uint32_t used_words_;
};

}  // namespace thops::cpu::THOPS_ISA
