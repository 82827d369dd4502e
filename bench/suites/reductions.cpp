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

// ATen's first call loads its kernels. Empty if it does not take the input.
std::optional<double> warm_microseconds(c10::Device device, c10::function_ref<void()> call) {
  try {
    call();
  } catch (const c10::Error&) {
    return std::nullopt;
  }
  return mean_microseconds(device, 1, call);
}

void measure(benchmark::State& state, const Operation& operation, const at::Tensor& input,
             int64_t dim) {
  const c10::Device device = input.device();
  // Enough GPU calls in a row that the final synchronisation does not weigh.
  const int loops = device.is_cuda() ? 20 : 1;
  const auto ours = [&] { operation.ours(input, dim); };
  const auto aten = [&] { operation.aten(input, dim); };
  const std::optional<double> aten_once = warm_microseconds(device, aten);

  // The two take turns, so that a change of clock speed or a busy neighbour touches both. Where
  // ATen takes long, its one call is precise enough.
  double our_total = 0;
  double aten_total = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const double microseconds = steady_microseconds(device, loops, ours);
    state.SetIterationTime(microseconds * 1e-6);
    our_total += microseconds;
    if (aten_once)
      aten_total += *aten_once > 2000 ? *aten_once : steady_microseconds(device, loops, aten);
  }
  // A float32 sum is ATen's fastest way to touch every byte once.
  const at::Tensor words = input.flatten().view(at::kFloat);
  state.counters["read_us"] = steady_microseconds(device, loops, [&] { words.sum(); });
  if (!aten_once) return state.SetLabel("not in ATen");
  state.counters["aten_us"] = aten_total / static_cast<double>(state.iterations());
  state.counters["speed_up"] = aten_total / our_total;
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
          ->Iterations(6)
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
