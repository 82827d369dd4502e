#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>

// Files that thops keeps for its user. Failures throw std::runtime_error, naming the path.
namespace thops {

// $XDG_CACHE_HOME/thops or ~/.cache/thops; empty if there is no home. It may not exist yet.
std::filesystem::path cache_folder();

// The text as UTF-8, without a byte order mark; empty if there is no such file.
std::string read_text(const std::filesystem::path& path, size_t max_bytes);

// Replaces the file, or the one that it links to, with what `make_text` returns. Writers take
// turns, so `make_text` may read the file first. Readers see the old text or the new, even after a
// crash. Unless it `waits`, it returns false while another writer has its turn.
bool replace_text(const std::filesystem::path& path, bool waits,
                  const std::function<std::string()>& make_text);

}  // namespace thops
