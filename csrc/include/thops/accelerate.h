#pragma once

#include <cstdint>

#include "thops/api.h"

namespace thops {

// Whether ATen's own order statistics, sorts, exact scans and histograms run thops's kernels where
// those take the input and are faster. The setting is the whole process's, and starts off. Returns
// the previous one.
THOPS_API bool set_accelerated(bool enabled);
THOPS_API bool is_accelerated();

// Whether that also holds for the operators that add or multiply floats, whose last bits then
// differ from ATen's. It starts off too, and returns the previous setting.
THOPS_API bool set_accelerated_sums(bool enabled);

namespace detail {
THOPS_API uint64_t hold_acceleration(bool enabled, bool sums);
THOPS_API uint64_t hold_acceleration(bool enabled);
THOPS_API void release_acceleration(uint64_t hold);
}  // namespace detail

// Holds the setting while it lives. Guards may end in any order: the newest that is left counts.
class AccelerateGuard {
 public:
  explicit AccelerateGuard(bool enabled = true) : hold_(detail::hold_acceleration(enabled)) {}
  AccelerateGuard(bool enabled, bool sums) : hold_(detail::hold_acceleration(enabled, sums)) {}
  ~AccelerateGuard() { detail::release_acceleration(hold_); }
  AccelerateGuard(const AccelerateGuard&) = delete;
  AccelerateGuard& operator=(const AccelerateGuard&) = delete;

 private:
  uint64_t hold_;
};

}  // namespace thops
