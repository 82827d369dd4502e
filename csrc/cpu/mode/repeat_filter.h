#pragma once

#include <algorithm>

#include "core/primitives/key_hash.h"
#include "cpu/primitives/compress.h"
#include "cpu/primitives/lane_masks.h"

namespace thops::cpu::THOPS_ISA {

// Spares a sort the keys that occur once, which in distinct data are nearly all. A key's hash
// chooses a pair of bits: one is set by the first key that comes there, and the other by the
// second.
template <class Wide>
class RepeatFilter {
  using Word = std::make_unsigned_t<Wide>;
  using Words = Vector<Word>;
  static constexpr int kWidth = kLanes<Wide>;
  // A word has the first bits of this many pairs, and then their second bits.
  static constexpr int kPairs = 4 * sizeof(Word);

 public:
  // `spare` has room for `count` keys.
  RepeatFilter(Wide* keys, Wide* spare, int64_t count)
      : keys_(keys),
        count_(count),
        marks_(reinterpret_cast<Word*>(spare)),
        words_(std::bit_floor(static_cast<Word>(lesser<int64_t>(count, 1 << 24)))),
        shift_(std::countl_zero(words_ * kPairs) + 1) {
    const uint32_t salt = process_salt();
    factor_ = static_cast<Word>(uint64_t{hash_key(1, salt)} << 32 | hash_key(2, salt)) | 1;
  }

  // Returns false, soon, if so many keys repeat that it would not pay.
  bool mark() const {
    std::fill_n(marks_, words_, 0);
    const int64_t trial = count_ / 8;
    if (mark</*Counts=*/true>(0, trial) > trial / 16 + 2) return false;
    mark</*Counts=*/false>(trial, count_);
    return true;
  }

  struct Outcome {
    int64_t kept;
    Wide smallest;  // of all
  };

  // Packs the keys that may repeat at the start.
  Outcome drop_singles() const {
    Wide* end = keys_;
    Vector<Wide> smallest = broadcast(keys_[0]);
    std::fill_n(keys_ + count_, kWidth, keys_[0]);
    for (int64_t i = 0; i < count_; i += kWidth) {
      const Vector<Wide> some = load(keys_ + i);
      smallest = lesser(smallest, some);
      const Words pairs = pairs_of(some);
      const Words second_bits = gather(marks_, pairs / kPairs) >> (pairs % kPairs + kPairs) & 1;
      end = append_lanes(
          end, some,
          lanes_equal(Vector<Wide>(second_bits), broadcast(Wide{1})) & first_bits(count_ - i));
    }
    Wide least = smallest[0];
    for (int lane = 1; lane < kWidth; ++lane) least = lesser<Wide>(least, smallest[lane]);
    return {end - keys_, least};
  }

 private:
  // One random factor is enough, as a collision only sends two more keys to the sort.
  THOPS_INLINE Words pairs_of(Vector<Wide> keys) const { return Words(keys) * factor_ >> shift_; }

  // Returns how many keys came second, if it `Counts`.
  template <bool Counts>
  int64_t mark(int64_t begin, int64_t end) const {
    constexpr int kBatch = 128;
    alignas(64) Word places[kBatch];
    alignas(64) Word bits[kBatch];
    Word* marks = marks_;
    int64_t seconds = 0;
    for (; begin < end; begin += kBatch) {
      const auto size = static_cast<int>(lesser<int64_t>(end - begin, kBatch));
      for (int i = 0; i < size; i += kWidth) {
        const Words pairs = pairs_of(load(keys_ + begin + i));
        store(places + i, pairs / kPairs);
        store(bits + i, broadcast(Word{1}) << pairs % kPairs);
      }
#pragma GCC unroll 4
      for (int i = 0; i < size; ++i) {
        Word& word = marks[places[i]];
        const Word seen = word & bits[i];
        word |= bits[i] | seen << kPairs;
        if (Counts) seconds += seen != 0;
      }
    }
    return seconds;
  }

  Wide* keys_;
  int64_t count_;
  Word* marks_;
  Word words_;  // a power of two
  int shift_;
  Word factor_;
};

}  // namespace thops::cpu::THOPS_ISA
