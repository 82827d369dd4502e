#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "common/operations.h"
#include "common/sweep_2017.h"

namespace thops::bench {

struct Options {
  const Operation* operation = &operations().front();
  std::pair<std::string_view, at::ScalarType> dtype = {"float32", at::kFloat};
  std::pair<std::string_view, Data> data = kDataKinds[0];
  int loops = 10;
  int threads = 0;  // 0 leaves torch's default
  std::vector<SweepCase> cases;
  std::string csv_path;
  std::string json_path;
  bool compare = false;
  bool help = false;
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws UsageError.
Options parse_options(int argc, char** argv);

std::string usage();

}  // namespace thops::bench
