#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The inputs that the benchmarks and the C++ tests share.
namespace thops::bench {

struct Case {
  std::vector<int64_t> shape;
  int64_t dim;

  int64_t elements() const;
  std::string shape_text(std::string_view separator) const;
};

enum class Data { Normal, Few, Sorted, Constant };

inline constexpr std::pair<std::string_view, Data> kDataKinds[] = {{"normal", Data::Normal},
                                                                   {"few", Data::Few},
                                                                   {"sorted", Data::Sorted},
                                                                   {"constant", Data::Constant}};

inline constexpr std::pair<std::string_view, at::ScalarType> kDTypes[] = {
    {"bool", at::kBool},     {"uint8", at::kByte},        {"int8", at::kChar},
    {"int16", at::kShort},   {"int32", at::kInt},         {"int64", at::kLong},
    {"float16", at::kHalf},  {"bfloat16", at::kBFloat16}, {"float32", at::kFloat},
    {"float64", at::kDouble}};

// A CPU tensor, the same on every call. Few means 16 distinct values. Normal integers have a
// standard deviation of a sixteenth of their type's range.
at::Tensor make_input(const Case& where, at::ScalarType dtype, Data data);

}  // namespace thops::bench
