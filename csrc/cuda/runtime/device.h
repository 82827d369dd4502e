#pragma once

#include <functional>
#include <string>

#include "cuda/runtime/context.h"

// What the binding asks of a GPU besides running operators. It is apart from context.h because nvcc
// would parse these standard headers three times for every file of kernels.
namespace thops::cuda {

// Only the first call for a device asks the driver.
THOPS_KERNELS_API const DeviceProperties& properties_of(int device);

THOPS_KERNELS_API std::string model_name(int device);

// Whether the build has code that the current device can run.
THOPS_KERNELS_API bool has_code_for_device();

// The time that the device takes for what `queue_calls` queues. The stream is held up meanwhile, so
// that kernels shorter than their launch are timed too. Waits for the device.
THOPS_KERNELS_API double device_microseconds(Context& context, int calls,
                                             const std::function<void()>& queue_calls);

}  // namespace thops::cuda
