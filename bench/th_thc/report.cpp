#include "th_thc/report.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace thops::bench {
namespace {

std::string fixed(std::optional<double> value, int decimals, const char* absent = "n/a") {
  if (!value) return absent;
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << *value;
  return text.str();
}

std::optional<double> speed_up(const DeviceTimes& times) {
  if (!times.ours || !times.aten) return std::nullopt;
  return *times.aten / *times.ours;
}

std::optional<double> if_known(int time_2017) {
  return time_2017 == 0 ? std::nullopt : std::optional<double>(time_2017);
}

// The time columns of the CSV and JSON files.
auto named_times(const Measurement& m) {
  return std::to_array<std::pair<const char*, std::optional<double>>>({
      {"th_usec", m.cpu.ours},
      {"thc_usec", m.gpu.ours},
      {"aten_cpu_usec", m.cpu.aten},
      {"aten_cuda_usec", m.gpu.aten},
      {"th_2017_usec", if_known(m.sweep_case.th_2017)},
      {"thc_2017_usec", if_known(m.sweep_case.thc_2017)},
  });
}

void print_speed_ups(std::ostream& out, const char* label, const Measurements& measurements,
                     DeviceTimes Measurement::*device) {
  std::vector<std::pair<double, const Case*>> ratios;
  double log_sum = 0;
  for (const Measurement& m : measurements) {
    if (const auto ratio = speed_up(m.*device)) {
      ratios.emplace_back(*ratio, &m.sweep_case.where);
      log_sum += std::log(*ratio);
    }
  }
  out << label << " speed-up over ATen: ";
  if (ratios.empty()) {
    out << "n/a\n";
    return;
  }
  const auto [worst, where] = *std::min_element(ratios.begin(), ratios.end());
  out << "geometric mean " << fixed(std::exp(log_sum / static_cast<double>(ratios.size())), 1)
      << "x, worst " << fixed(worst, 2) << "x (" << describe(*where) << ")\n";
}

void print_crossover(std::ostream& out, const Measurements& measurements) {
  int64_t largest_cpu_win = 0;
  for (const Measurement& m : measurements) {
    if (!m.gpu.ours) return;
    if (m.cpu.ours <= m.gpu.ours) {
      largest_cpu_win = std::max(largest_cpu_win, m.sweep_case.where.elements());
    }
  }
  int64_t crossover = INT64_MAX;
  for (const Measurement& m : measurements) {
    const int64_t elements = m.sweep_case.where.elements();
    if (elements > largest_cpu_win) crossover = std::min(crossover, elements);
  }
  if (crossover == INT64_MAX) {
    out << "THC does not beat TH at the largest size, " << largest_cpu_win << " elements\n";
  } else {
    out << "THC beats TH in every case from " << crossover << " elements up\n";
  }
}

}  // namespace

std::string describe(const Case& where) {
  if (where.shape.size() == 1) return c10::str("1D Tensor of size ", where.shape[0]);
  return c10::str(where.shape.size(), "D Tensor of size (", where.shape_text(", "),
                  ") along dimension ", where.dim);
}

void print_line(std::ostream& out, const Measurement& measurement) {
  // Whole microseconds as in 2017, rounded up so that nothing reads as free.
  const auto usec = [](std::optional<double> time) {
    return time ? fixed(std::ceil(*time), 0) + " usec" : "n/a";
  };
  out << "Testing " << describe(measurement.sweep_case.where) << ": " << usec(measurement.cpu.ours)
      << " (TH), " << usec(measurement.gpu.ours) << " (THC)\n"
      << std::flush;
}

void print_comparison(std::ostream& out, const Measurements& measurements) {
  const auto row = [&](const std::vector<std::string>& cells) {
    out << std::left << std::setw(16) << cells[0] << std::right << std::setw(3) << cells[1];
    for (size_t i = 2; i < cells.size(); ++i) out << ' ' << std::setw(10) << cells[i];
    out << '\n';
  };
  out << "\nTimes in usec\n";
  row({"shape", "dim", "TH", "ATen CPU", "speed-up", "TH 2017", "THC", "ATen CUDA", "speed-up",
       "THC 2017"});
  for (const auto& [sweep_case, cpu, gpu] : measurements) {
    row({sweep_case.where.shape_text("x"), std::to_string(sweep_case.where.dim), fixed(cpu.ours, 1),
         fixed(cpu.aten, 1), fixed(speed_up(cpu), 1), fixed(if_known(sweep_case.th_2017), 0),
         fixed(gpu.ours, 1), fixed(gpu.aten, 1), fixed(speed_up(gpu), 1),
         fixed(if_known(sweep_case.thc_2017), 0)});
  }
}

void print_summary(std::ostream& out, const Measurements& measurements) {
  out << '\n';
  print_speed_ups(out, "TH", measurements, &Measurement::cpu);
  print_speed_ups(out, "THC", measurements, &Measurement::gpu);
  print_crossover(out, measurements);
}

std::string to_csv(const Measurements& measurements) {
  std::ostringstream out;
  out << "shape,dim";
  for (const auto& [name, time] : named_times({})) out << ',' << name;
  for (const Measurement& m : measurements) {
    out << '\n' << m.sweep_case.where.shape_text("x") << ',' << m.sweep_case.where.dim;
    for (const auto& [name, time] : named_times(m)) out << ',' << fixed(time, 3, "");
  }
  out << '\n';
  return out.str();
}

// Every string here is a name from one of the program's own tables, so none needs escaping.
std::string to_json(const Options& options, const Measurements& measurements) {
  std::ostringstream out;
  out << R"({"op": ")" << options.operation->name << R"(", "dtype": ")" << options.dtype.first
      << R"(", "data": ")" << options.data.first << R"(", "loops": )" << options.loops
      << R"(, "threads": )" << options.threads << R"(, "cases": [)";
  for (const Measurement& m : measurements) {
    out << (&m == measurements.data() ? "\n" : ",\n") << R"(  {"shape": [)"
        << m.sweep_case.where.shape_text(", ") << R"(], "dim": )" << m.sweep_case.where.dim;
    for (const auto& [name, time] : named_times(m)) {
      out << ", \"" << name << "\": " << fixed(time, 3, "null");
    }
    out << '}';
  }
  out << "\n]}\n";
  return out.str();
}

}  // namespace thops::bench
