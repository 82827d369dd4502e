#include "th_thc/options.h"

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <optional>

namespace thops::bench {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 34;

std::string_view name_of(const Operation& operation) {
  return operation.name;
}

template <class T>
std::string_view name_of(const std::pair<std::string_view, T>& entry) {
  return entry.first;
}

std::string names(const auto& table) {
  std::string text;
  for (const auto& entry : table) text += (text.empty() ? "" : ", ") + std::string(name_of(entry));
  return text;
}

const auto& choose(const char* flag, std::string_view name, const auto& table) {
  for (const auto& entry : table) {
    if (name_of(entry) == name) return entry;
  }
  throw UsageError(c10::str(flag, " is '", name, "', but must be one of: ", names(table)));
}

int64_t parse_integer(const char* what, std::string_view text, int64_t low, int64_t high) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < low || value > high) {
    throw UsageError(
        c10::str(what, " is '", text, "', but must be a whole number from ", low, " to ", high));
  }
  return value;
}

// Takes 128x256, 128,256 and "(128, 256)".
std::vector<int64_t> parse_shape(const std::string& original) {
  std::string text = original;
  std::erase_if(text, [](char c) { return c == '(' || c == ')' || c == '[' || c == ']'; });
  if (text.ends_with(',')) text.pop_back();
  std::vector<int64_t> shape;
  int64_t elements = 1;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX,", start), text.size());
    std::string size = text.substr(start, end - start);
    size.erase(0, size.find_first_not_of(' '));
    size.erase(size.find_last_not_of(' ') + 1);
    shape.push_back(parse_integer("a size in --shape", size, 1, kMaxElements));
    if (shape.back() > kMaxElements / elements) {
      throw UsageError(
          c10::str("--shape ", original, " has more than ", kMaxElements, " elements"));
    }
    elements *= shape.back();
    start = end + 1;
  }
  return shape;
}

SweepCase case_for(const std::vector<int64_t>& shape, const std::optional<std::string>& dim_text) {
  const int64_t rank = std::ssize(shape);
  const int64_t dim =
      (parse_integer("--dim", dim_text.value_or("-1"), -rank, rank - 1) + rank) % rank;
  for (const SweepCase& known : sweep_2017()) {
    if (known.where.shape == shape && known.where.dim == dim) return known;
  }
  return {{shape, dim}};
}

}  // namespace

Options parse_options(int argc, char** argv) {
  const option flags[] = {
      {"op", required_argument, nullptr, 'o'},      {"dtype", required_argument, nullptr, 't'},
      {"data", required_argument, nullptr, 'a'},    {"loops", required_argument, nullptr, 'l'},
      {"threads", required_argument, nullptr, 'n'}, {"shape", required_argument, nullptr, 's'},
      {"dim", required_argument, nullptr, 'd'},     {"csv", required_argument, nullptr, 'c'},
      {"json", required_argument, nullptr, 'j'},    {"compare", no_argument, nullptr, 'C'},
      {"help", no_argument, nullptr, 'h'},          {}};
  Options options;
  std::vector<std::vector<int64_t>> shapes;
  std::optional<std::string> dim;
  for (int flag = 0; (flag = getopt_long(argc, argv, ":h", flags, nullptr)) != -1;) {
    switch (flag) {
      case 'o':
        options.operation = &choose("--op", optarg, operations());
        break;
      case 't':
        options.dtype = choose("--dtype", optarg, kDTypes);
        break;
      case 'a':
        options.data = choose("--data", optarg, kDataKinds);
        break;
      case 'l':
        options.loops = static_cast<int>(parse_integer("--loops", optarg, 1, 1'000'000));
        break;
      case 'n':
        options.threads = static_cast<int>(parse_integer("--threads", optarg, 1, 1024));
        break;
      case 's':
        shapes.push_back(parse_shape(optarg));
        break;
      case 'd':
        dim = optarg;
        break;
      case 'c':
        options.csv_path = optarg;
        break;
      case 'j':
        options.json_path = optarg;
        break;
      case 'C':
        options.compare = true;
        break;
      case 'h':
        options.help = true;
        break;
      case ':':
        throw UsageError(c10::str(argv[optind - 1], " needs a value"));
      default:
        throw UsageError(optopt != 0 ? c10::str("unknown option -", static_cast<char>(optopt))
                                     : c10::str("unknown option ", argv[optind - 1]));
    }
  }
  if (optind < argc) throw UsageError(c10::str("unexpected argument '", argv[optind], "'"));
  if (!options.operation->takes(options.dtype.second)) {
    throw UsageError(c10::str("--op ", options.operation->name, " needs a floating-point --dtype"));
  }
  if (dim && shapes.empty()) throw UsageError("--dim needs --shape");
  for (const auto& shape : shapes) options.cases.push_back(case_for(shape, dim));
  if (shapes.empty()) options.cases = sweep_2017();
  // The 2017 sweep timed mode.
  for (SweepCase& each : options.cases) {
    if (options.operation->name != "mode") each = {each.where};
  }
  return options;
}

std::string usage() {
  return c10::str(
      "Usage: th_thc [options]\n\n"
      "Checks and times a thops reduction on the CPU (TH) and the GPU (THC), on the 65 cases of\n"
      "the 2017 Torch sweep. Exits with 1 on a wrong result or an error, 2 on bad options.\n\n"
      "  --op NAME      ",
      names(operations()),
      " (default: mode)\n"
      "  --dtype NAME   ",
      names(kDTypes),
      " (default: float32)\n"
      "  --data KIND    ",
      names(kDataKinds),
      "; few is 16 distinct values (default: normal)\n"
      "  --loops N      calls per average (default: 10)\n"
      "  --threads N    CPU threads (default: torch's)\n"
      "  --shape AxBxC  time this shape instead of the sweep; may be repeated\n"
      "  --dim D        the dim to reduce in each --shape (default: the last)\n"
      "  --compare      add a table with ATen's times, and for mode those of 2017\n"
      "  --csv FILE     also write every time to FILE as CSV\n"
      "  --json FILE    the same as JSON, with the settings\n"
      "  --help         print this\n");
}

}  // namespace thops::bench
