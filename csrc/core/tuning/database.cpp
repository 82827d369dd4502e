#include "core/tuning/database.h"

#include <algorithm>
#include <stdexcept>

namespace thops {
namespace {

constexpr std::string_view kHeaderWord = "thops-tuning";
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789_.-";

using Words = std::vector<std::string>;

struct BadLine : std::runtime_error {
  using std::runtime_error::runtime_error;
};

char lower_case(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

// The file's text can be anything, and the message must be short and printable.
std::string quoted(std::string_view word) {
  std::string shown(word.substr(0, 40));
  std::replace_if(
      shown.begin(), shown.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + shown + "'";
}

// Lower-case words up to a comment. '=' is a word of its own, so spaces around it do not matter.
Words split_words(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  Words words(1);
  for (line = line.substr(0, line.find('#')); !line.empty(); line.remove_prefix(1)) {
    if (line.starts_with(kNoBreakSpace)) {
      line.remove_prefix(1);
      words.emplace_back();
    } else if (line[0] == ' ' || line[0] == '\t') {
      words.emplace_back();
    } else if (line[0] == '=') {
      words.insert(words.end(), {"=", ""});
    } else {
      words.back() += lower_case(line[0]);
    }
  }
  std::erase(words, "");
  return words;
}

std::string text_of(int value) {
  return std::to_string(value);
}

std::string text_of(std::string_view value) {
  return std::string(value);
}

// The position of `word` among `choices`.
template <class Choices>
size_t choose(std::string_view what, std::string_view word, const Choices& choices) {
  std::string listed;
  for (size_t i = 0; i < std::size(choices); ++i) {
    if (text_of(choices[i]) == word) return i;
    listed += (i == 0 ? "" : ", ") + text_of(choices[i]);
  }
  throw BadLine(std::string(what) + " is " + quoted(word) + ", but must be one of " + listed);
}

const TuningSpace& parse_space(const std::string& kernel, const std::string& device) {
  const std::string backend = device.substr(0, device.find('/'));
  const auto is_allowed = [](char c) {
    return c == '/' || kNameCharacters.find(c) != std::string::npos;
  };
  if ((backend != "cpu" && backend != "cuda") || std::ranges::count(device, '/') > 3 ||
      !std::ranges::all_of(device, is_allowed) || (device + "/").find("//") != std::string::npos) {
    throw BadLine("the device is " + quoted(device) +
                  ", but must be cpu or cuda, optionally followed by /vendor/architecture/name");
  }
  std::vector<const TuningSpace*> spaces;
  std::vector<std::string_view> names;
  for (const TuningSpace& space : tuning_spaces()) {
    if (space.backend != backend) continue;
    spaces.push_back(&space);
    names.push_back(space.name);
  }
  return *spaces[choose("the kernel", kernel, names)];
}

Configuration parse_configuration(const TuningSpace& space, std::span<const std::string> words) {
  std::vector<std::string_view> names;
  names.reserve(space.parameters.size());
  for (const TuningParameter& parameter : space.parameters) names.push_back(parameter.name);
  Configuration configuration{};
  std::vector<bool> is_given(names.size());
  for (; !words.empty(); words = words.subspan(3)) {
    if (words.size() < 3 || words[1] != "=") throw BadLine(quoted(words[0]) + " is not name=value");
    const size_t index = choose("a parameter", words[0], names);
    if (is_given[index]) throw BadLine(words[0] + " is given twice");
    is_given[index] = true;
    const std::vector<int>& values = space.parameters[index].values;
    configuration[space.parameters[index].slot] = values[choose(words[0], words[2], values)];
  }
  for (size_t index = 0; index < names.size(); ++index) {
    if (!is_given[index]) throw BadLine(std::string(names[index]) + " is missing");
  }
  return configuration;
}

TuningEntry parse_entry(const Words& words, int line) {
  if (words.size() < 5) throw BadLine("expected a kernel, bytes, a size, a device and parameters");
  const TuningSpace& space = parse_space(words[0], words[3]);
  const int bytes = space.element_bytes[choose("the element size", words[1], space.element_bytes)];
  const auto size = static_cast<SizeClass>(choose("the size class", words[2], kSizeClassNames));
  const Configuration configuration = parse_configuration(space, std::span(words).subspan(4));
  if (const char* objection = space.objection(configuration, bytes)) throw BadLine(objection);
  return {{space.kernel, bytes, size}, words[3], configuration, line};
}

}  // namespace

TuningDatabase::TuningDatabase(std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const Words words = split_words(lines_.emplace_back(text.substr(0, end)));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
    if (words.empty()) continue;
    const int line = static_cast<int>(lines_.size());
    const std::string where = "line " + text_of(line) + ": ";
    if (words[0] == kHeaderWord) {
      has_header_ = true;
      if (words.size() == 2 && words[1] == text_of(kTuningFormat)) continue;
      is_foreign_ = true;
      entries_.clear();
      complaints_ = {where + "the format is " + quoted(words.size() > 1 ? words[1] : "") +
                     ", but this thops reads format " + text_of(kTuningFormat)};
      return;
    }
    try {
      entries_.push_back(parse_entry(words, line));
    } catch (const BadLine& error) {
      complaints_.push_back(where + error.what());
    }
  }
}

const TuningEntry* TuningDatabase::find(TuningKey key, std::string_view device) const {
  for (;; device = device.substr(0, device.rfind('/'))) {
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
      if (entry->key == key && entry->device == device) return &*entry;
    }
    if (device.find('/') == std::string_view::npos) return nullptr;
  }
}

std::string TuningDatabase::updated_with(const std::vector<TuningEntry>& entries) const {
  std::vector<std::string> lines = lines_;
  for (const TuningEntry& entry : entries) {
    const std::string text = describe(entry.key) + " " + entry.device + " " +
                             space_of(entry.key.kernel).describe(entry.configuration);
    const TuningEntry* old = find(entry.key, entry.device);
    if (old != nullptr && old->device == entry.device) {
      std::string& line = lines[old->line - 1];
      const size_t comment = line.find('#');
      line.replace(0, comment, comment == std::string::npos ? text : text + "  ");
    } else {
      lines.push_back(text);
    }
  }
  std::string text;
  if (!has_header_) text = std::string(kHeaderWord) + " " + text_of(kTuningFormat) + "\n";
  for (const std::string& line : lines) text.append(line).append("\n");
  return text;
}

std::string device_name_part(std::string_view name) {
  std::string part;
  for (const char original : name) {
    const char c = lower_case(original);
    if (c != '-' && kNameCharacters.find(c) != std::string::npos) {
      part += c;
    } else if (!part.empty() && part.back() != '-') {
      part += '-';
    }
  }
  if (part.ends_with('-')) part.pop_back();
  return part.empty() ? "unknown" : part;
}

}  // namespace thops
