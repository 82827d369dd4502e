#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "thops/api.h"

// Filters act on the last one to three dims, and the dims before are batch. A window of size k
// covers the offsets from -(k / 2) to k - 1 - k / 2. Results are contiguous, unless the options
// give a memory format.
namespace thops {

// A size per filtered dim, as in {3} or {3, 5}. A bare number is a square 2-D window.
class Window {
 public:
  Window(int64_t side) : sizes_{side, side} {}
  Window(std::initializer_list<int64_t> sizes) : sizes_(sizes.begin(), sizes.end()) {}
  Window(at::IntArrayRef sizes) : sizes_(sizes.begin(), sizes.end()) {}
  Window(const std::vector<int64_t>& sizes) : Window(at::IntArrayRef(sizes)) {}

  at::IntArrayRef sizes() const { return sizes_; }

 private:
  c10::SmallVector<int64_t, 3> sizes_;
};

// What lies outside the image: "reflect", "symmetric", "replicate", "circular", or "constant" with
// `value`. "ignore" cuts the window at the edge.
struct Outside {
  std::string_view border = "reflect";
  at::Scalar value = 0;
};

struct WindowOptions {
  // The window takes the elements where this is not 0, and its size may then be {}. It is read on
  // the host, so one on a GPU synchronises.
  std::optional<at::Tensor> footprint{};
  // A positive one moves the window towards lower positions. One number serves every dim.
  at::IntArrayRef origin{};
  at::IntArrayRef dims{};  // those that are filtered, by default the last
  std::optional<at::ScalarType> dtype{};
  bool ignore_nan = false;
  // Preserve gives the result the order of the input's dims.
  at::MemoryFormat memory_format = at::MemoryFormat::Contiguous;
};

// One `sigma` serves every dim of `size`. With no `size` there is one per dim, and windows reach
// four sigmas to each side.
THOPS_API at::Tensor gaussian_filter(const at::Tensor& self, const std::optional<Window>& size,
                                     at::ArrayRef<double> sigma, const Outside& outside = {});
// A tensor of sigmas gets a gradient. With no `size`, a 0-dim one means two dims. A 2-D one has a
// row for each entry of the first dim.
THOPS_API at::Tensor gaussian_filter(const at::Tensor& self, const std::optional<Window>& size,
                                     const at::Tensor& sigma, const Outside& outside = {});
THOPS_API at::Tensor box_filter(const at::Tensor& self, const Window& size,
                                const Outside& outside = {});
THOPS_API at::Tensor correlate(const at::Tensor& self, const at::Tensor& weight,
                               const Outside& outside = {});
THOPS_API at::Tensor separable_filter(const at::Tensor& self, at::TensorList weights,
                                      const Outside& outside = {});

// Unnormalised. Integers give the default float dtype. `dim` is one of the tensor's last `ndim`.
THOPS_API at::Tensor sobel(const at::Tensor& self, int64_t dim, int64_t ndim = 2,
                           const Outside& outside = {});
THOPS_API at::Tensor laplacian(const at::Tensor& self, int64_t ndim = 2,
                               const Outside& outside = {});

// Each result is a bit copy of the first such element of its window. A NaN wins unless it is
// ignored.
THOPS_API at::Tensor median_filter(const at::Tensor& self, const Window& size,
                                   const Outside& outside = {}, bool ignore_nan = false);
// `rank` counts from 0, or from the largest if negative.
THOPS_API at::Tensor rank_filter(const at::Tensor& self, const Window& size, int64_t rank,
                                 const Outside& outside = {}, bool ignore_nan = false);
THOPS_API at::Tensor min_filter(const at::Tensor& self, const Window& size,
                                const Outside& outside = {});
THOPS_API at::Tensor max_filter(const at::Tensor& self, const Window& size,
                                const Outside& outside = {});

// The dim before the filtered ones holds the channels. One `sigma_space` serves every dim.
THOPS_API at::Tensor bilateral_filter(const at::Tensor& self, const Window& size,
                                      double sigma_color, at::ArrayRef<double> sigma_space,
                                      const Outside& outside = {});
// Tensors of sigmas get gradients.
THOPS_API at::Tensor bilateral_filter(const at::Tensor& self, const Window& size,
                                      const at::Tensor& sigma_color, const at::Tensor& sigma_space,
                                      const Outside& outside = {});

// The same, with options. `order` is that of a Gaussian's derivative, for all dims or for each.
THOPS_API at::Tensor gaussian_filter(const at::Tensor& self, const std::optional<Window>& size,
                                     at::ArrayRef<double> sigma, const Outside& outside,
                                     const WindowOptions& options, at::IntArrayRef order = {});
THOPS_API at::Tensor gaussian_filter(const at::Tensor& self, const std::optional<Window>& size,
                                     const at::Tensor& sigma, const Outside& outside,
                                     const WindowOptions& options, at::IntArrayRef order = {});
THOPS_API at::Tensor box_filter(const at::Tensor& self, const Window& size, const Outside& outside,
                                const WindowOptions& options);
THOPS_API at::Tensor correlate(const at::Tensor& self, const at::Tensor& weight,
                               const Outside& outside, const WindowOptions& options);
THOPS_API at::Tensor separable_filter(const at::Tensor& self, at::TensorList weights,
                                      const Outside& outside, const WindowOptions& options);
THOPS_API at::Tensor sobel(const at::Tensor& self, int64_t dim, int64_t ndim,
                           const Outside& outside, const WindowOptions& options);
THOPS_API at::Tensor laplacian(const at::Tensor& self, int64_t ndim, const Outside& outside,
                               const WindowOptions& options);
THOPS_API at::Tensor median_filter(const at::Tensor& self, const Window& size,
                                   const Outside& outside, const WindowOptions& options);
THOPS_API at::Tensor rank_filter(const at::Tensor& self, const Window& size, int64_t rank,
                                 const Outside& outside, const WindowOptions& options);
THOPS_API at::Tensor min_filter(const at::Tensor& self, const Window& size, const Outside& outside,
                                const WindowOptions& options);
THOPS_API at::Tensor max_filter(const at::Tensor& self, const Window& size, const Outside& outside,
                                const WindowOptions& options);
THOPS_API at::Tensor bilateral_filter(const at::Tensor& self, const Window& size,
                                      double sigma_color, at::ArrayRef<double> sigma_space,
                                      const Outside& outside, const WindowOptions& options);
THOPS_API at::Tensor bilateral_filter(const at::Tensor& self, const Window& size,
                                      const at::Tensor& sigma_color, const at::Tensor& sigma_space,
                                      const Outside& outside, const WindowOptions& options);

// As quantile() of each window, with its interpolations. Integers give float64.
THOPS_API at::Tensor quantile_filter(const at::Tensor& self, const Window& size, double q,
                                     std::string_view interpolation = "linear",
                                     const Outside& outside = {},
                                     const WindowOptions& options = {});
// The most frequent element of each window, and the smallest of equally frequent ones.
THOPS_API at::Tensor mode_filter(const at::Tensor& self, const Window& size,
                                 const Outside& outside = {}, const WindowOptions& options = {});

}  // namespace thops
