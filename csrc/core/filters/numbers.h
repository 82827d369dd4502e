#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/base/float_formats.h"
#include "core/base/unroll.h"
#include "core/filters/stencil.h"

// Filters that compute do so in a working type, float or double, whatever the elements are.
namespace thops {

// Calls `body` with a value of the element type. float64 and integers of 32 bits or more are only
// ever worked in double.
template <class Work, class Body>
THOPS_INLINE void with_number_type(DType dtype, Body body) {
  if (dtype == DType::Float32) return body(float{});
  if constexpr (sizeof(Work) == 8) {
    if (dtype == DType::Float64) return body(double{});
    if (dtype == DType::Int32) return body(int32_t{});
    if (dtype == DType::UInt32) return body(uint32_t{});
    if (dtype == DType::Int64) return body(int64_t{});
    if (dtype == DType::UInt64) return body(uint64_t{});
  }
  if (dtype == DType::UInt8) return body(uint8_t{});
  if (dtype == DType::Float16) return body(Float16{});
  if (dtype == DType::BFloat16) return body(BFloat16{});
  if (dtype == DType::Int16) return body(int16_t{});
  if (dtype == DType::UInt16) return body(uint16_t{});
  body(int8_t{});
}

// Rounded to nearest even within the range of `Integer`; NaN gives 0. `V` is `Work` or a vector of
// it.
template <class Integer, class Work, class V>
THOPS_INLINE V saturated(V value) {
  constexpr Work kLowest = std::numeric_limits<Integer>::min();
  constexpr Work kHighest = std::numeric_limits<Integer>::max();
  constexpr Work kRounder = sizeof(Work) == 4 ? 0x1.8p23 : 0x1.8p52;  // its last place is worth 1
  // NOLINTNEXTLINE(misc-redundant-expression): false for NaN
  if constexpr (kLowest < 0) value = value == value ? value : V{};
  value = value > kLowest ? value : V{} + kLowest;
  value = value < kHighest ? value : V{} + kHighest;
  return value + kRounder - kRounder;
}

template <class Element, class Work>
THOPS_INLINE Element to_element(Work value) {
  if constexpr (std::is_integral_v<Element> && sizeof(Element) == 8) {
    // The largest of these is no double, and converts to the power of two above it.
    constexpr Element kLowest = std::numeric_limits<Element>::min();
    constexpr Element kHighest = std::numeric_limits<Element>::max();
    if (value >= static_cast<Work>(kHighest)) return kHighest;
    if (value > static_cast<Work>(kLowest)) return static_cast<Element>(std::rint(value));
    return std::isnan(value) ? 0 : kLowest;
  } else if constexpr (std::is_integral_v<Element>) {
    return static_cast<Element>(saturated<Element, Work>(value));
  } else {
    return convert<Element>(value);
  }
}

// Kernels report the inputs that could spoil a sum whose true value is finite, and RepairColumn
// then runs. Watching the results instead would make NaN-holding images pay for that too.
struct Hazards {
  enum class Kind : uint8_t {
    None,
    Huge,  // finite, and at least the square root of the largest number
    HugeOrNotFinite
  };

  Kind kind = Kind::None;

  // A kernel reports by writing the call's own `ticket` there, so that it need not be cleared
  // first. Old contents that happen to equal it cost a needless look at the results, and change
  // none.
  int* met = nullptr;
  int ticket = 1;

  // How far a number's leading word, without its sign, is above that of the first huge number. The
  // least of several tells whether any is a hazard. `Words` may be a vector.
  template <class Work, class Words>
  static THOPS_INLINE Words excess_of_word(Words word) {
    return (word << 1) - kFirstHuge<Work>;
  }

  template <class Work>
  static THOPS_INLINE uint32_t excess_of(Work number) {
    using Bits = std::conditional_t<sizeof(Work) == 4, uint32_t, uint64_t>;
    return excess_of_word<Work>(
        static_cast<uint32_t>(bits_as<Bits>(number) >> (8 * sizeof(Work) - 32)));
  }

  template <class Work, class Words>
  THOPS_INLINE auto include_excess(Words excess) const {
    return excess <
           (kind == Kind::None ? 0 : (kind == Kind::Huge ? 1U << 30 : 0 - kFirstHuge<Work>));
  }

  template <class Work>
  THOPS_INLINE bool include(Work number) const {
    return include_excess<Work>(excess_of(number));
  }

  THOPS_INLINE void report() const {
#ifdef __CUDA_ARCH__
    *met = ticket;
#else
    if (__atomic_load_n(met, __ATOMIC_RELAXED) != ticket)
      __atomic_store_n(met, ticket, __ATOMIC_RELAXED);
#endif
  }

 private:
  template <class Work>
  static constexpr uint32_t kFirstHuge = (sizeof(Work) == 4 ? 0x5f800000U : 0x5ff00000U) << 1;
};

// The two sides of a filter that computes.
struct NumberImages {
  Stencil stencil;
  const void* input;
  void* output;
  DType dtype;
  DType output_dtype;
  bool works_in_double;
  double value;  // of a constant border

  // For the rare layouts and windows that no tile serves. `offset` may be kNoSource.
  template <class Work>
  THOPS_INLINE Work read(int64_t image, int64_t offset, Work constant) const {
    if (offset == kNoSource) return constant;
    with_number_type<Work>(dtype, [&](auto element) THOPS_INLINE_LAMBDA {
      constant = convert<Work>(static_cast<const decltype(element)*>(input)[image + offset]);
    });
    return constant;
  }

  template <class Work>
  THOPS_INLINE Work read_result(int64_t offset) const {
    Work result = 0;
    with_number_type<Work>(output_dtype, [&](auto element) THOPS_INLINE_LAMBDA {
      result = convert<Work>(static_cast<const decltype(element)*>(output)[offset]);
    });
    return result;
  }

  template <class Work>
  THOPS_INLINE void write(int64_t offset, Work result) const {
    with_number_type<Work>(output_dtype, [&](auto element) THOPS_INLINE_LAMBDA {
      static_cast<decltype(element)*>(output)[offset] = to_element<decltype(element)>(result);
    });
  }
};

template <class Work>
inline constexpr DType kWorkDType = sizeof(Work) == 4 ? DType::Float32 : DType::Float64;

template <class Body>
void with_work_type(bool works_in_double, Body body) {
  if (works_in_double) return body(double{});
  body(float{});
}

}  // namespace thops
