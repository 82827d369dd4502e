#include <ATen/Parallel.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/timing.h"
#include "th_thc/report.h"

namespace thops::bench {
namespace {

namespace fs = std::filesystem;

// ATen takes a second for some cases, where one call says as much as ten.
constexpr double kMaxAtenRunMicroseconds = 200'000;

void check_writable(const std::string& path) {
  if (path.empty()) return;
  const fs::path target = fs::exists(path) ? fs::path(path) : fs::absolute(path).parent_path();
  if (fs::is_directory(path) || access(target.c_str(), W_OK) != 0) {
    throw UsageError("cannot write to " + path);
  }
}

// A file is replaced whole or not at all. Pipes and links, such as /dev/stdout, are written
// through.
void write_file(const std::string& path, const std::string& text) {
  const fs::file_status status = fs::symlink_status(path);
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  const std::string draft = in_place ? path : c10::str(path, ".", getpid(), ".tmp");
  if (!(std::ofstream(draft) << text << std::flush)) {
    if (!in_place) fs::remove(draft);
    throw std::runtime_error("cannot write to " + path);
  }
  if (!in_place) fs::rename(draft, path);
}

DeviceTimes measure(const Options& options, const Case& where, const at::Tensor& input) {
  const Operation& operation = *options.operation;
  const auto aten = [&] { operation.aten(input, where.dim); };
  DeviceTimes times;
  times.ours =
      steady_microseconds(input.device(), options.loops, [&] { operation.ours(input, where.dim); });
  try {
    aten();
  } catch (const c10::Error&) {
    return times;  // ATen takes fewer dtypes and sizes than thops does
  }
  const double once = mean_microseconds(input.device(), 1, aten);
  const int loops =
      static_cast<int>(std::min<double>(kMaxAtenRunMicroseconds / once, options.loops));
  times.aten = loops == 0 ? once : steady_microseconds(input.device(), loops, aten);
  return times;
}

Measurement run_case(const Options& options, const SweepCase& sweep_case, bool with_gpu) {
  const Case& where = sweep_case.where;
  const Operation& operation = *options.operation;
  const at::Tensor input = make_input(where, options.dtype.second, options.data.second);
  const Results on_cpu = operation.ours(input, where.dim);
  if (!operation.is_right(input, where.dim, on_cpu)) {
    throw std::runtime_error("TH gives a wrong result for the " + describe(where));
  }
  Measurement measurement{sweep_case, measure(options, where, input), {}};
  if (with_gpu) {
    const at::Tensor on_device = input.to(at::kCUDA);
    if (!operation.agrees(input, where.dim, on_cpu, operation.ours(on_device, where.dim))) {
      throw std::runtime_error("THC differs from TH for the " + describe(where));
    }
    measurement.gpu = measure(options, where, on_device);
  }
  return measurement;
}

void run(Options options) {
  check_writable(options.csv_path);
  check_writable(options.json_path);
  if (options.threads != 0) at::set_num_threads(options.threads);
  options.threads = at::get_num_threads();

  const std::string obstacle = why_no_gpu();
  if (!obstacle.empty()) std::cerr << "th_thc: " << obstacle << ", so THC is not timed\n";
  std::cout << "Testing average duration for " << options.loops << " loops\n";
  Measurements measurements;
  for (const SweepCase& sweep_case : options.cases) {
    print_line(std::cout,
               measurements.emplace_back(run_case(options, sweep_case, obstacle.empty())));
  }
  if (options.compare) print_comparison(std::cout, measurements);
  print_summary(std::cout, measurements);
  std::cout.flush();
  if (!options.csv_path.empty()) write_file(options.csv_path, to_csv(measurements));
  if (!options.json_path.empty()) write_file(options.json_path, to_json(options, measurements));
}

}  // namespace
}  // namespace thops::bench

int main(int argc, char** argv) {
  namespace bench = thops::bench;
  try {
    const bench::Options options = bench::parse_options(argc, argv);
    if (options.help) {
      std::cout << bench::usage();
    } else {
      bench::run(options);
    }
    return 0;
  } catch (const bench::UsageError& error) {
    std::cerr << "th_thc: " << error.what() << "\nTry th_thc --help\n";
    return 2;
  } catch (const c10::Error& error) {
    std::cerr << "th_thc: " << error.what_without_backtrace() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "th_thc: " << error.what() << '\n';
  }
  return 1;
}
