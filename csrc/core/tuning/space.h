#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tuning/table.h"

namespace thops {

struct TuningParameter {
  std::string_view name;
  size_t slot;  // in a Configuration
  std::vector<int> values;
  std::vector<int> retired{};  // those of the values that files may hold, but the tuner skips
};

// The name and the slot of a TuningParameter, from a member of the kernel's struct.
#define THOPS_FIELD(Tuning, member) #member, offsetof(Tuning, member) / sizeof(int)

// What can be tuned in a kernel. Tuning files hold these names and values, so a later release may
// add to them, but must go on accepting every point that is valid now.
struct TuningSpace {
  Tunable kernel;
  std::string_view backend;  // "cpu" or "cuda"
  std::string_view name;
  std::vector<int> element_bytes;
  std::vector<TuningParameter> parameters;  // in the order that files list them

  // Why listed values do not go together, or null if they do. A valid point runs on every device of
  // the backend, so that entries can be shared.
  const char* (*objection)(const Configuration& configuration, int element_bytes);

  std::vector<TuningKey> keys() const;
  std::vector<Configuration> valid_points(int bytes) const;

  // As "name=value name=value".
  std::string describe(const Configuration& configuration) const;
};

// Each family defines its own, beside its parameters.
std::vector<TuningSpace> layout_tuning_spaces();
std::vector<TuningSpace> filter_tuning_spaces();

// All of those, in the order of Tunable.
std::span<const TuningSpace> tuning_spaces();

inline const TuningSpace& space_of(Tunable kernel) {
  return tuning_spaces()[static_cast<int>(kernel)];
}

inline constexpr std::string_view kSizeClassNames[kSizeClasses] = {"small", "medium", "large"};

// As "transpose 4 large".
std::string describe(TuningKey key);

}  // namespace thops
