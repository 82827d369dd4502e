#pragma once

#include <type_traits>
#include <utility>

#include "core/base/portability.h"

namespace thops {

namespace detail {
template <class Body, int... I>
THOPS_INLINE void call_with_each(Body& body, std::integer_sequence<int, I...>) {
  (body(std::integral_constant<int, I>{}), ...);
}
}  // namespace detail

// Calls body(0) to body(N - 1) with compile-time constants, so arrays it indexes stay in registers.
template <int N, class Body>
THOPS_INLINE void unroll(Body body) {
  detail::call_with_each(body, std::make_integer_sequence<int, N>{});
}

}  // namespace thops
