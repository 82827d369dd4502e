#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/base/float_formats.h"

// How a result in the working type becomes an element.
namespace thops {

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

}  // namespace thops
