#pragma once

#include <cstdint>

#include "thops/api.h"

namespace thops {

// Whether ATen's own mode, median, nanmedian, kthvalue, topk, quantile and nanquantile run thops's
// kernels where those take the input and are faster. The setting is the whole process's, and starts
// off. Returns the previous one.
THOPS_API bool set_accelerated(bool enabled);
THOPS_API bool is_accelerated();

namespace detail {
THOPS_API uint64_t hold_acceleration(bool enabled);
THOPS_API void release_acceleration(uint64_t hold);
}  // namespace detail

// Holds the setting while it lives. Guards may end in any order: the newest that is left counts.
class AccelerateGuard {
 public:
  explicit AccelerateGuard(bool enabled = true) : hold_(detail::hold_acceleration(enabled)) {}
  ~AccelerateGuard() { detail::release_acceleration(hold_); }
  AccelerateGuard(const AccelerateGuard&) = delete;
  AccelerateGuard& operator=(const AccelerateGuard&) = delete;

 private:
  uint64_t hold_;
};

}  // namespace thops
