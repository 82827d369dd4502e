#include "common/timing.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <dlfcn.h>
#include <thops/config.h>

#include <algorithm>
#include <chrono>
#include <vector>

namespace thops::bench {
namespace {

// It is loaded rather than linked, so that one program also starts beside a torch without CUDA.
[[maybe_unused]] const void* const kTorchCuda =
    has_cuda() ? dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_GLOBAL) : nullptr;

}  // namespace

std::string why_no_gpu() {
  if (!has_cuda()) return "thops was built without CUDA";
  return at::detail::getCUDAHooks().hasCUDA() ? "" : "no CUDA device was found";
}

double mean_microseconds(c10::Device device, int loops, c10::function_ref<void()> call) {
  const auto idle_time = [&] {
    if (device.is_cuda()) at::detail::getCUDAHooks().deviceSynchronize(device.index());
    return std::chrono::steady_clock::now();
  };
  const auto start = idle_time();
  for (int i = 0; i < loops; ++i) call();
  return std::chrono::duration<double, std::micro>(idle_time() - start).count() / loops;
}

double steady_microseconds(c10::Device device, int loops, c10::function_ref<void()> call) {
  constexpr size_t kMaxRuns = 15;
  constexpr double kBudgetMicroseconds = 50'000;
  mean_microseconds(device, 1, call);
  std::vector<double> runs;
  for (double spent = 0; runs.size() < kMaxRuns && spent < kBudgetMicroseconds;) {
    spent += runs.emplace_back(mean_microseconds(device, loops, call)) * loops;
  }
  std::sort(runs.begin(), runs.end());
  return runs[(runs.size() - 1) / 2];
}

}  // namespace thops::bench
