// An entry is a line with a checksum of the rest, the key's length on a line, the key, and the
// value. Holding the whole key makes a clash of file names harmless.
#include "core/cache/disk_cache.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "core/cache/files.h"

namespace thops {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "entry-";

std::string checksum(std::string_view bytes) {
  return std::to_string(std::hash<std::string_view>()(bytes));
}

std::string framed(std::string_view key) {
  return (std::to_string(key.size()) + '\n').append(key);
}

}  // namespace

DiskCache::DiskCache(fs::path folder, uintmax_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(folder_.empty() ? 0 : max_bytes) {}

fs::path DiskCache::path_of(std::string_view key) const {
  return folder_ / (std::string(kPrefix) + checksum(key));
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (max_bytes_ == 0) return std::nullopt;
  const fs::path path = path_of(key);
  std::string entry;
  try {
    entry = read_text(path, max_bytes_);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  const std::string_view rest = std::string_view(entry).substr(entry.find('\n') + 1);
  const std::string head = framed(key);
  if (!entry.starts_with(checksum(rest) + '\n') || !rest.starts_with(head)) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(rest.substr(head.size()));
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  const std::string rest = framed(key).append(value);
  const std::string entry = checksum(rest) + '\n' + rest;
  if (entry.size() > max_bytes_) return;
  std::error_code error;
  fs::create_directories(folder_, error);
  // Readers see all of an entry or none. What a crash leaves of one fails its checksum.
  const fs::path path = path_of(key);
  std::string draft = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  const bool is_whole = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) != 0 || !is_whole || std::rename(draft.c_str(), path.c_str()) != 0)
    fs::remove(draft, error);
  trim();
}

void DiskCache::trim() const {
  struct Entry {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error), end; !error && at != end; at.increment(error)) {
    std::error_code gone;  // another process may be trimming too
    Entry entry{at->last_write_time(gone), at->file_size(gone), at->path()};
    if (!gone && entry.path.filename().string().starts_with(kPrefix))
      entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uintmax_t bytes = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    bytes += entries[i].bytes;
    if (i >= kMaxEntries || bytes > max_bytes_) fs::remove(entries[i].path, error);
  }
}

}  // namespace thops
