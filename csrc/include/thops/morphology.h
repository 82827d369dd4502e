#pragma once

#include "thops/filters.h"

// Erosion is the minimum of each window. Dilation is the maximum of the mirrored window, so an
// opening or a closing does not move the image. A `structure` has the window's shape, and holds
// heights that erosion subtracts and dilation adds. With one, `size` may be {}.
namespace thops {

#define THOPS_MORPHOLOGY(name)                                                         \
  THOPS_API at::Tensor name(const at::Tensor& self, const Window& size,                \
                            const WindowOptions& options = {},                         \
                            const std::optional<at::Tensor>& structure = std::nullopt, \
                            const Outside& outside = {"ignore"})

THOPS_MORPHOLOGY(erosion);
THOPS_MORPHOLOGY(dilation);
THOPS_MORPHOLOGY(opening);
THOPS_MORPHOLOGY(closing);
THOPS_MORPHOLOGY(top_hat);    // the input less its opening
THOPS_MORPHOLOGY(black_hat);  // the closing less the input

#undef THOPS_MORPHOLOGY

// A footprint on the CPU, of the pixels that lie at most `radius` from its centre.
THOPS_API at::Tensor disk(double radius, int64_t ndim = 2);

}  // namespace thops
