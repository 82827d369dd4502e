// Reductions on shapes beyond the sweep. Names are op/device/dtype/data/shape/dim. Each row times
// thops, and carries ATen's time and that of a plain read of the input as counters.
#include <benchmark/benchmark.h>

#include "common/inputs.h"
#include "common/operations.h"
#include "common/timing.h"

namespace thops::bench {
namespace {

const std::vector<Case>& cases() {
  static const std::vector<Case> all = {
      {{128, 256, 256}, 2}, {{256, 256, 128}, 0}, {{4096, 4096}, 1},
      {{4096, 4096}, 0},    {{64, 131072}, 1},    {{131072, 64}, 0},
      {{1 << 24}, 0},       {{9, 1 << 20}, 0},    {{1 << 20, 9}, 1},
  };
  return all;
}

void measure(benchmark::State& state, const Operation& operation, const at::Tensor& input,
             int64_t dim) {
  const c10::Device device = input.device();
  // Enough GPU calls in a row that the final synchronisation does not weigh.
  const int loops = device.is_cuda() ? 20 : 1;
  const auto ours = [&] { operation.ours(input, dim); };
  const auto aten = [&] { operation.aten(input, dim); };
  double total = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const double microseconds = steady_microseconds(device, loops, ours);
    state.SetIterationTime(microseconds * 1e-6);
    total += microseconds;
  }
  // A float32 sum is ATen's fastest way to touch every byte once.
  const at::Tensor words = input.flatten().view(at::kFloat);
  state.counters["read_us"] = steady_microseconds(device, loops, [&] { words.sum(); });
  try {
    const double once = mean_microseconds(device, 1, aten);
    const double steady =
        once > 200'000 ? once : steady_microseconds(device, once > 2000 ? 1 : loops, aten);
    state.counters["aten_us"] = steady;
    state.counters["speed_up"] = steady * static_cast<double>(state.iterations()) / total;
  } catch (const c10::Error&) {
    state.SetLabel("not in ATen");
  }
}

void register_shapes(const Operation& operation, c10::Device device, std::string_view dtype_name,
                     at::ScalarType dtype) {
  for (const auto& [data_name, data] : kDataKinds) {
    for (const Case& where : cases()) {
      const std::string name = c10::str(operation.name, "/", device, "/", dtype_name, "/",
                                        data_name, "/", where.shape_text("x"), "/dim", where.dim);
      const auto run = [&operation, &where, device, dtype, kind = data](benchmark::State& state) {
        measure(state, operation, make_input(where, dtype, kind).to(device), where.dim);
      };
      // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps what it is given
      benchmark::RegisterBenchmark(name.c_str(), run)
          ->UseManualTime()
          ->Iterations(2)
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace thops::bench

int main(int argc, char** argv) {
  using namespace thops::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  std::vector<c10::Device> devices = {at::kCPU};
  if (why_no_gpu().empty()) devices.emplace_back(at::kCUDA);
  for (const Operation& operation : operations()) {
    for (const c10::Device device : devices) {
      for (const auto& [name, dtype] : kDTypes) {
        if (operation.takes(dtype)) register_shapes(operation, device, name, dtype);
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
