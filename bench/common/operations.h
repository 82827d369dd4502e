#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <span>
#include <string_view>

namespace thops::bench {

// Results that an operation does not have stay undefined.
using Results = std::array<at::Tensor, 3>;
using Reduce = Results (*)(const at::Tensor& input, int64_t dim);

// A reduction as th_thc, the benchmark suite and the C++ tests all see it.
struct Operation {
  std::string_view name;
  Reduce ours;
  Reduce aten;    // the nearest ATen call, for its time
  Reduce oracle;  // the contract's answer on the CPU, from other ATen operators
  // How far the result may be from the oracle's, in roundings of its dtype at the scale of the
  // oracle's second result. 0 asks for the same bits.
  int roundings = 0;
  bool devices_match = true;  // else CUDA is held to the oracle too
  bool takes_integers = true;

  bool takes(at::ScalarType dtype) const { return takes_integers || at::isFloatingType(dtype); }
  bool is_right(const at::Tensor& cpu_input, int64_t dim, const Results& results) const;
  bool agrees(const at::Tensor& cpu_input, int64_t dim, const Results& on_cpu,
              const Results& on_gpu) const;
};

std::span<const Operation> operations();

// Whether the results have the same shapes, dtypes and bits, on whatever devices.
bool same_bits(const Results& a, const Results& b);

}  // namespace thops::bench
