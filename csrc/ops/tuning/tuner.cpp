// Times the configurations of each tunable kernel, and saves the fastest.
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <set>

#include "cuda/runtime/device.h"
#include "ops/support/device.h"
#include "ops/tuning/device_name.h"
#include "ops/tuning/tables.h"
#include "ops/tuning/workloads.h"
#include "thops/tuning.h"

namespace thops {
namespace ops {
namespace {

constexpr int kFinalists = 6;
constexpr int kFinalRounds = 5;
constexpr double kShareOfSearch = 0.8;  // the rest of the time is for the finalists

double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Of one call, without the host's share on a GPU.
double mean_microseconds([[maybe_unused]] at::Device device, int calls, const Workload& workload) {
  const auto run_all = [&] {
    for (int i = 0; i < calls; ++i) workload.run();
  };
#ifdef THOPS_WITH_CUDA
  if (device.is_cuda()) {
    double total = 0;
    with_cuda_context(device, [&](cuda::Context& context) {
      total = cuda::device_microseconds(context, calls, run_all);
    });
    return total / calls;
  }
#endif
  const double start = now_seconds();
  run_all();
  return (now_seconds() - start) * 1e6 / calls;
}

at::Tensor bytes_of(const at::Tensor& tensor) {
  return tensor.view(-1).view(at::kByte);
}

class Trials {
 public:
  Trials(TuningKey key, at::Device device)
      : key_(key),
        device_(device),
        table_(tuning_table(device)),
        workloads_(workloads_for(key, device)) {
    for (const Workload& workload : workloads_) results_.push_back(workload.run());
  }

  void check(const Configuration& configuration) {
    table_[key_] = configuration;
    const ForcedTuning forced(table_);
    for (size_t i = 0; i < workloads_.size(); ++i) {
      // Or bytes that this configuration skips would still be right from the last.
      bytes_of(results_[i]).fill_(0xa5);
      results_[i] = workloads_[i].run();
      TORCH_CHECK(same_bytes(results_[i], workloads_[i].expected),
                  "thops::tune(): ", describe(key_), " gave a wrong result on ",
                  tuning_name(device_), " with ", space_of(key_.kernel).describe(configuration),
                  ". Please report this");
    }
  }

  double microseconds(const Configuration& configuration) {
    table_[key_] = configuration;
    const ForcedTuning forced(table_);
    constexpr int kCalls[kSizeClasses] = {16, 4, 1};
    const int calls = kCalls[static_cast<int>(key_.size)] * (device_.is_cuda() ? 3 : 1);
    double total = 0;
    for (const Workload& workload : workloads_) {
      if (key_.size != SizeClass::Large) workload.run();  // brings it back into the cache
      total += mean_microseconds(device_, calls, workload);
    }
    return total;
  }

 private:
  // torch compares one element at a time, so wide ones are several times faster.
  static bool same_bytes(const at::Tensor& a, const at::Tensor& b) {
    const at::ScalarType unit = a.nbytes() % 8 == 0 ? at::kLong : at::kByte;
    return bytes_of(a).view(unit).equal(bytes_of(b).view(unit));
  }

  TuningKey key_;
  at::Device device_;
  TuningTable table_;
  std::vector<Workload> workloads_;
  std::vector<at::Tensor> results_;
};

struct Timed {
  Configuration configuration;
  double microseconds;
};

// The incumbent goes first, so that the winner of a search cut short is no worse. The others come
// in random order, so that such a search still samples the whole space.
std::vector<Timed> search(TuningKey key, at::Device device, double seconds) {
  const double start = now_seconds();
  const Configuration incumbent = tuning_table(device)[key];
  std::vector<Configuration> points = space_of(key.kernel).valid_points(key.element_bytes);
  std::shuffle(points.begin(), points.end(), std::mt19937(std::random_device()()));
  if (const auto found = std::ranges::find(points, incumbent); found != points.end())
    std::iter_swap(points.begin(), found);

  Trials trials(key, device);
  std::vector<Timed> ranking;
  double best = INFINITY;
  for (const Configuration& point : points) {
    trials.check(point);
    double time = trials.microseconds(point);
    // Noise only adds time. Clear losers are not worth a second look.
    if (time < 1.5 * best) time = std::min(time, trials.microseconds(point));
    best = std::min(best, time);
    ranking.push_back({point, time});
    if (now_seconds() - start > kShareOfSearch * seconds) break;
  }

  // The finalists take turns, so that a busy moment touches all of them.
  const auto is_faster = [](const Timed& a, const Timed& b) {
    return a.microseconds < b.microseconds;
  };
  std::sort(ranking.begin() + 1, ranking.end(), is_faster);
  const std::span finalists(ranking.data(), std::min<size_t>(kFinalists, ranking.size()));
  for (int round = 0; round < kFinalRounds && now_seconds() - start < seconds; ++round) {
    for (Timed& timed : finalists) {
      timed.microseconds = std::min(timed.microseconds, trials.microseconds(timed.configuration));
    }
  }
  std::stable_sort(ranking.begin(), ranking.end(), is_faster);
  return ranking;
}

at::Device usable_device(at::Device device) {
  const std::vector<at::Device> usable = usable_devices();
  if (device.is_cpu()) return at::kCPU;
  if (device.is_cuda() && !device.has_index()) device.set_index(0);
  TORCH_CHECK_VALUE(std::ranges::count(usable, device) == 1, "thops::tune(): device is ", device,
                    ", but must be one of: ", c10::Join(", ", usable));
  return device;
}

TuningKey key_of(const TuningCase& wanted) {
  for (const TuningSpace& space : tuning_spaces()) {
    if (space.name != wanted.kernel || (space.backend == "cpu") != wanted.device.is_cpu()) continue;
    for (const TuningKey key : space.keys()) {
      if (key.element_bytes == wanted.element_bytes &&
          kSizeClassNames[static_cast<int>(key.size)] == wanted.size) {
        return key;
      }
    }
  }
  TORCH_CHECK_VALUE(false, "thops::tune(): ", wanted.device, " has no case '", wanted.kernel, " ",
                    wanted.element_bytes, " ", wanted.size, "'");
}

// An empty filter takes everything. Any other must name only what exists.
template <class T, class Field>
void keep_only(std::vector<TuningCase>& cases, const char* what, const std::vector<T>& wanted,
               Field field) {
  std::set<T> known;
  for (const TuningCase& each : cases) known.insert(each.*field);
  for (const T& value : wanted) {
    TORCH_CHECK_VALUE(known.contains(value), "thops::tune(): ", what, " is '", value,
                      "', but must be one of: ", c10::Join(", ", known));
  }
  std::erase_if(cases, [&](const TuningCase& each) {
    return !wanted.empty() && std::ranges::count(wanted, each.*field) == 0;
  });
}

}  // namespace
}  // namespace ops

std::vector<TuningCase> tuning_cases(const TuningFilter& filter) {
  std::vector<TuningCase> cases;
  std::set<std::string> models;  // identical GPUs share their entries
  for (const at::Device named : filter.devices.empty() ? ops::usable_devices() : filter.devices) {
    const at::Device device = ops::usable_device(named);
    if (!models.insert(ops::tuning_name(device)).second) continue;
    for (const TuningSpace& space : tuning_spaces()) {
      if ((space.backend == "cpu") != device.is_cpu()) continue;
      for (const TuningKey key : space.keys()) {
        cases.push_back({device, std::string(space.name), key.element_bytes,
                         std::string(kSizeClassNames[static_cast<int>(key.size)])});
      }
    }
  }
  ops::keep_only(cases, "a kernel", filter.kernels, &TuningCase::kernel);
  ops::keep_only(cases, "an element size", filter.element_bytes, &TuningCase::element_bytes);
  ops::keep_only(cases, "a size class", filter.sizes, &TuningCase::size);
  // Small cases finish early and leave their time to the others.
  std::ranges::stable_sort(cases, {},
                           [](const TuningCase& each) { return ops::key_of(each).size; });
  return cases;
}

Ranking tune_case(const TuningCase& wanted, double seconds, bool save) {
  TORCH_CHECK_VALUE(seconds > 0, "thops::tune(): seconds is ", seconds, ", but must be positive");
  const at::Device device = ops::usable_device(wanted.device);
  const TuningKey key = ops::key_of(wanted);
  const TuningSpace& space = space_of(key.kernel);
  if (save) ops::save_tuning({});  // fails before the search, not after

  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  const std::vector<ops::Timed> timed = ops::search(key, device, seconds);
  Ranking ranking{
      wanted, ops::tuning_name(device), std::ssize(space.valid_points(key.element_bytes)), {}};
  for (const auto& [configuration, microseconds] : timed) {
    ranking.timings.push_back({space.describe(configuration), microseconds});
  }
  if (save) ops::save_tuning({{key, ranking.device_name, timed[0].configuration}});
  return ranking;
}

std::vector<Ranking> tune(const TuneOptions& options) {
  TORCH_CHECK_VALUE(options.seconds > 0, "thops::tune(): seconds is ", options.seconds,
                    ", but must be positive");
  const double end = ops::now_seconds() + options.seconds;
  const std::vector<TuningCase> cases = tuning_cases(options.filter);
  std::vector<Ranking> rankings;
  for (const TuningCase& each : cases) {
    const double left = end - ops::now_seconds();
    if (left <= 0) break;
    const auto remaining = static_cast<double>(cases.size() - rankings.size());
    rankings.push_back(tune_case(each, left / remaining, options.save));
    if (options.progress) options.progress(rankings.back(), rankings.size(), cases.size());
  }
  return rankings;
}

void reload_tuning() {
  ops::reload_tuning();
}

std::string show_tuning() {
  const std::filesystem::path path = ops::user_tuning_path();
  std::error_code ignored;
  std::string text =
      c10::str("tuning file: ", path.string(),
               std::filesystem::exists(path, ignored) ? "\n" : " (does not exist)\n");
  for (const at::Device device : ops::usable_devices()) {
    text += c10::str(device, ": ", ops::tuning_name(device), "\n", ops::describe_tuning(device));
  }
  return text;
}

// Python loops over the cases itself, and waits for the file itself, so that Ctrl-C is seen.
TORCH_LIBRARY_FRAGMENT(thops, library) {
  using Names = std::vector<std::string>;
  library.def("show_tuning() -> str", show_tuning);
  library.def("reload_tuning() -> ()", reload_tuning);
  library.def("_try_to_save_tuning(str lines) -> bool", [](const std::string& lines) {
    return ops::save_tuning(TuningDatabase(lines).entries(), /*waits=*/false);
  });
  library.def("_tuning_complaints(str lines) -> str[]",
              [](const std::string& lines) { return TuningDatabase(lines).complaints(); });
  library.def(
      "_tuning_cases(str[] devices, str[] kernels, int[] element_bytes, str[] sizes) -> str[]",
      [](const Names& devices, Names kernels, std::vector<int64_t> bytes, Names sizes) {
        Names lines;
        for (const TuningCase& each :
             tuning_cases({std::vector<at::Device>(devices.begin(), devices.end()),
                           std::move(kernels), std::move(bytes), std::move(sizes)})) {
          lines.push_back(
              c10::str(each.device, " ", each.kernel, " ", each.element_bytes, " ", each.size));
        }
        return lines;
      });
  library.def(
      "_tune_case(str device, str kernel, int element_bytes, str size, float seconds, bool save)"
      " -> (str, int, str[], float[])",
      [](const std::string& device, std::string kernel, int64_t bytes, std::string size,
         double seconds, bool save) {
        const Ranking ranking =
            tune_case({device, std::move(kernel), bytes, std::move(size)}, seconds, save);
        Names configurations;
        std::vector<double> times;
        for (const Timing& timing : ranking.timings) {
          configurations.push_back(timing.configuration);
          times.push_back(timing.microseconds);
        }
        return std::tuple(ranking.device_name, ranking.valid_configurations, configurations, times);
      });
}

}  // namespace thops
