#pragma once

#include "ops/filters/call.h"

// The inner operators of the filters that choose an element of each window.
namespace thops::ops {

struct WindowSpec {
  Sizes window;
  Sizes origin;
  std::string border;
  at::Scalar value;

  // After checking the call's border and dtype.
  static WindowSpec of(const FilterCall& call, const Frame& frame);
};

struct Choice {
  // "rank" takes the rank, or with none the lower middle. "lower", "higher" and "nearest" take the
  // fraction. The last is "mode".
  std::string_view kind = "rank";
  std::optional<int64_t> rank{};
  double fraction = 0;
};

at::Tensor choose(const at::Tensor& input, const WindowSpec& spec, const OptionalTensor& footprint,
                  Choice choice, bool ignore_nan);

// Each pixel sends its amount to its source, or takes its source's.
at::Tensor move_along_sources(const at::Tensor& amounts, const at::Tensor& sources,
                              const WindowSpec& spec, bool to_sources);

void check_rank(const char* op, std::optional<int64_t> rank, int64_t count);

}  // namespace thops::ops
