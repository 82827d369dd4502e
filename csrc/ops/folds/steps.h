#pragma once

namespace thops::ops {

// Steps of a fused program. They define `scale`, a power of two that brings the float64 `largest`
// near 1, so that squares neither overflow nor vanish.
inline constexpr const char* kStepsToScale =
    "scale = exp2(-clamp(floor(log2(detach(largest))), -1022, 1022));";

}  // namespace thops::ops
