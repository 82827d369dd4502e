#pragma once

#include "thops/api.h"

namespace thops {

// Whether ATen's own mode, median, nanmedian, kthvalue, topk, quantile and nanquantile run thops's
// kernels where those take the input and are faster. The setting is the whole process's, and starts
// off. Returns the previous one.
THOPS_API bool set_accelerated(bool enabled);
THOPS_API bool is_accelerated();

// Holds the setting while it lives.
class AccelerateGuard {
 public:
  explicit AccelerateGuard(bool enabled = true) : previous_(set_accelerated(enabled)) {}
  ~AccelerateGuard() { set_accelerated(previous_); }
  AccelerateGuard(const AccelerateGuard&) = delete;
  AccelerateGuard& operator=(const AccelerateGuard&) = delete;

 private:
  bool previous_;
};

}  // namespace thops
