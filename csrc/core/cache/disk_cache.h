#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace thops {

// Values that can be made again, a file each, shared between processes. Nothing here fails: an
// entry that cannot be read or is damaged is missing, and one that cannot be written is dropped.
class DiskCache {
 public:
  static constexpr size_t kMaxEntries = 4096;

  // An empty `folder` keeps nothing. Past the bounds, the entries used longest ago go.
  DiskCache(std::filesystem::path folder, uintmax_t max_bytes);

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path path_of(std::string_view key) const;
  void trim() const;

  std::filesystem::path folder_;
  uintmax_t max_bytes_;
};

}  // namespace thops
