#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "thops/api.h"

// Finds the fastest configuration of each kernel on this machine. Tuning never changes a result.
namespace thops {

// What one entry of the tuning file is for.
struct TuningCase {
  c10::Device device;
  std::string kernel;
  int64_t element_bytes;
  std::string size;  // "small", "medium" or "large"
};

struct Timing {
  std::string configuration;  // "name=value name=value"
  double microseconds;
};

struct Ranking {
  TuningCase subject;
  std::string device_name;       // as in the tuning file
  int64_t valid_configurations;  // more than were timed, if time ran out
  std::vector<Timing> timings;   // from the fastest
};

// An empty list allows everything.
struct TuningFilter {
  std::vector<c10::Device> devices{};
  std::vector<std::string> kernels{};
  std::vector<int64_t> element_bytes{};
  std::vector<std::string> sizes{};
};

struct TuneOptions {
  TuningFilter filter{};
  double seconds = 120;  // shared by the cases; a case that has started times one configuration
  bool save = true;      // each winner, as it is found, to the tuning file
  std::function<void(const Ranking& finished, size_t done, size_t total)> progress{};
};

// Every configuration's output is checked before it is timed.
THOPS_API std::vector<Ranking> tune(const TuneOptions& options = {});

// The two steps of `tune`, for a loop of one's own.
THOPS_API std::vector<TuningCase> tuning_cases(const TuningFilter& filter = {});
THOPS_API Ranking tune_case(const TuningCase& wanted, double seconds, bool save = true);

// The tuning file is read once. This reads it again, after an edit or a change of
// THOPS_TUNING_FILE.
THOPS_API void reload_tuning();

// The tuning file, the devices, and the entry that each kernel uses on each.
THOPS_API std::string show_tuning();

}  // namespace thops
