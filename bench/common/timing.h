#pragma once

#include <c10/core/Device.h>
#include <c10/util/FunctionRef.h>

#include <string>

namespace thops::bench {

// Why the CUDA kernels cannot run here; empty if they can.
std::string why_no_gpu();

// The mean wall time of `loops` calls in a row, with the device idle before and after.
double mean_microseconds(c10::Device device, int loops, c10::function_ref<void()> call);

// mean_microseconds after a warm-up; the median of several such runs where they are short.
double steady_microseconds(c10::Device device, int loops, c10::function_ref<void()> call);

}  // namespace thops::bench
