#include <memory>

#include "cuda/runtime/device.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int64_t kCyclesToQueueOneCall = 25'000;

__global__ void stall(int64_t cycles) {
  for (const int64_t start = clock64(); clock64() - start < cycles;) {
  }
}

auto record_event(const Context& context) {
  cudaEvent_t created = nullptr;
  check(cudaEventCreate(&created));
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event(created, cudaEventDestroy);
  check(cudaEventRecord(created, context.stream));
  return event;
}

}  // namespace

double device_microseconds(Context& context, int calls, const std::function<void()>& queue_calls) {
  launch(context, stall, {1, 1}, calls * kCyclesToQueueOneCall);
  const auto start = record_event(context);
  queue_calls();
  const auto end = record_event(context);
  check(cudaEventSynchronize(end.get()));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()));
  return 1000.0 * milliseconds;
}

}  // namespace thops::cuda
