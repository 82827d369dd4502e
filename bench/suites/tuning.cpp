// What tuning adds to an ordinary call.
#include "core/layout/tuning.h"

#include <benchmark/benchmark.h>

#include "ops/tuning/tables.h"

namespace thops::bench {
namespace {

void warm_look_up(benchmark::State& state) {
  int64_t bytes = 0;
  for ([[maybe_unused]] auto iteration : state) {
    auto tuning = ops::tuning_table(c10::kCPU).get<CpuTransposeTuning>(4, bytes += 64);
    benchmark::DoNotOptimize(tuning);
  }
}

BENCHMARK(warm_look_up)->Name("tuning/warm_look_up");

}  // namespace
}  // namespace thops::bench
