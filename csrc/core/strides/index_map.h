#pragma once

#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/base/portability.h"

namespace thops {

// Kernels count their pieces of work in 31 bits.
void check_countable(bool fits);

// Divides numbers below 2^31 by a fixed one with a multiplication and a shift.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value) : value_(value), shift_(ceil_log2(value)) {
    check_countable(value <= INT32_MAX);
    multiplier_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - value) << 32) / value + 1);
  }

  THOPS_INLINE uint32_t value() const { return value_; }

  THOPS_INLINE uint32_t divide(uint32_t number) const {
    return (static_cast<uint32_t>(uint64_t{number} * multiplier_ >> 32) + number) >> shift_;
  }

  // Returns the remainder, and leaves the quotient in `number`.
  THOPS_INLINE uint32_t split(uint32_t& number) const {
    const uint32_t whole = number;
    number = divide(whole);
    return whole - number * value_;
  }

 private:
  uint32_t value_;
  uint32_t shift_;
  uint32_t multiplier_;
};

struct Offsets {
  int64_t input;
  int64_t output;
};

// Turns an index into offsets, as the digits of a number that counts through some dims.
template <int MaxDims>
class IndexMap {
 public:
  // Adds a dim outside the others. Only a map of one dim may count past 2^31.
  void add(int64_t size, int64_t input_stride, int64_t output_stride) {
    if (size == 1) return;
    check_countable(rank_ < MaxDims && (rank_ == 0 || size <= INT32_MAX / count_));
    digits_[rank_++] = {Divisor(lesser<int64_t>(size, INT32_MAX)), input_stride, output_stride};
    count_ *= size;
  }

  // The same inputs, with outputs that follow one another `step` apart.
  IndexMap with_outputs_apart(int64_t step) const {
    IndexMap map = *this;
    for (int dim = 0; dim < rank_; step *= digits_[dim++].size.value())
      map.digits_[dim].output_stride = step;
    return map;
  }

  // Calls visit(size, input stride, output stride) for each dim, from the innermost.
  template <class Visit>
  void for_each_dim(Visit visit) const {
    for (int dim = 0; dim < rank_; ++dim) {
      const Digit& digit = digits_[dim];
      visit(rank_ == 1 ? count_ : digit.size.value(), digit.input_stride, digit.output_stride);
    }
  }

  THOPS_INLINE int64_t count() const { return count_; }
  THOPS_INLINE int rank() const { return rank_; }

  THOPS_INLINE Offsets locate(int64_t index) const {
    if (rank_ == 1) return {index * digits_[0].input_stride, index * digits_[0].output_stride};
    Offsets at{0, 0};
    auto rest = static_cast<uint32_t>(index);
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int dim = 0; dim < rank_; ++dim) {
      const uint32_t position = digits_[dim].size.split(rest);
      at.input += position * digits_[dim].input_stride;
      at.output += position * digits_[dim].output_stride;
    }
    return at;
  }

 private:
  struct Digit {
    Divisor size;
    int64_t input_stride;
    int64_t output_stride;
  };

  int64_t count_ = 1;
  int rank_ = 0;
  Digit digits_[MaxDims];
};

// Dims have 2 elements or more, so this many count to 2^31.
inline constexpr int kMaxCountedDims = 31;

}  // namespace thops
