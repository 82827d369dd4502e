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
};

std::span<const Operation> operations();

// Whether the results have the same shapes, dtypes and bits, on whatever devices.
bool same_bits(const Results& a, const Results& b);

}  // namespace thops::bench
