#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "th_thc/options.h"

namespace thops::bench {

// In microseconds.
struct DeviceTimes {
  std::optional<double> ours;  // absent without a GPU
  std::optional<double> aten;  // also absent where ATen does not take the dtype
};

struct Measurement {
  SweepCase sweep_case;
  DeviceTimes cpu;
  DeviceTimes gpu;
};

using Measurements = std::vector<Measurement>;

// "2D Tensor of size (1, 32) along dimension 1"
std::string describe(const Case& where);

void print_line(std::ostream& out, const Measurement& measurement);
void print_comparison(std::ostream& out, const Measurements& measurements);
void print_summary(std::ostream& out, const Measurements& measurements);

std::string to_csv(const Measurements& measurements);
std::string to_json(const Options& options, const Measurements& measurements);

}  // namespace thops::bench
