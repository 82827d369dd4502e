#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

namespace thops::ops {

// As tuning files name it: backend/vendor/architecture/model. A GPU needs its index.
std::string tuning_name(c10::Device device);

// The CPU, and the GPUs that this build can use.
std::vector<c10::Device> usable_devices();

}  // namespace thops::ops
