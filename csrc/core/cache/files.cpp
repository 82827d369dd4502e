#include "core/cache/files.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <random>
#include <stdexcept>
#include <system_error>

namespace thops {
namespace {

namespace fs = std::filesystem;

class File {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for its other end.
  File(const fs::path& path, int flags)
      : path_(path), descriptor_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (descriptor_ < 0) fail("open");
  }
  ~File() { close(descriptor_); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  // Repeats a system call that a signal interrupts.
  template <class Call>
  auto attempt(const char* verb, Call call) const {
    for (;;) {
      if (const auto result = call(descriptor_); result >= 0) return result;
      if (errno != EINTR) fail(verb);
    }
  }

 private:
  [[noreturn]] void fail(const char* verb) const {
    const int error = errno;
    throw std::system_error(error, std::generic_category(),
                            std::string("cannot ") + verb + " " + path_.string());
  }

  fs::path path_;
  int descriptor_;
};

std::string from_utf16(std::string& bytes, const fs::path& path) {
  std::string text(2 * bytes.size(), '\0');
  char* source = bytes.data();
  char* target = text.data();
  size_t unread = bytes.size();
  size_t unused = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &source, &unread, &target, &unused);
    iconv_close(converter);
  }
  if (unread != 0)
    throw std::runtime_error("cannot decode " + path.string() + ": save it as UTF-8");
  return text.substr(0, text.size() - unused);
}

// Unlike weakly_canonical alone, it also follows a link to a file that does not exist yet.
fs::path behind_links(const fs::path& path) {
  const fs::path known = fs::weakly_canonical(fs::absolute(path));
  return fs::is_symlink(known) ? behind_links(known.parent_path() / fs::read_symlink(known))
                               : known;
}

}  // namespace

fs::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && cache[0] == '/') return fs::path(cache) / "thops";
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] != '\0' ? fs::path(home) / ".cache" / "thops" : fs::path();
}

std::string read_text(const fs::path& path, size_t max_bytes) {
  std::error_code ignored;  // opening reports it better
  if (fs::status(path, ignored).type() == fs::file_type::not_found) return {};
  const File file(path, O_RDONLY);
  struct stat status {};
  file.attempt("read", [&](int descriptor) { return fstat(descriptor, &status); });
  if (!S_ISREG(status.st_mode)) throw std::runtime_error(path.string() + " is not a regular file");
  if (static_cast<size_t>(status.st_size) > max_bytes) {
    throw std::runtime_error(path.string() + " has more than " + std::to_string(max_bytes) +
                             " bytes");
  }
  std::string bytes(status.st_size, '\0');
  for (size_t filled = 0; filled < bytes.size();) {
    const auto count = file.attempt("read", [&](int descriptor) {
      return read(descriptor, bytes.data() + filled, bytes.size() - filled);
    });
    filled += count;
    if (count == 0) bytes.resize(filled);
  }
  // Windows PowerShell and Notepad's "Unicode" write these.
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return from_utf16(bytes, path);
  return bytes.starts_with("\xef\xbb\xbf") ? bytes.substr(3) : bytes;
}

bool replace_text(const fs::path& path, bool waits, const std::function<std::string()>& make_text) {
  const fs::path target = behind_links(path);
  fs::create_directories(target.parent_path());
  // The lock has a file of its own because the rename replaces the other. It ends with its process.
  const File lock(target.string() + ".lock", O_RDWR | O_CREAT | O_NOFOLLOW);
  int obstacle = 0;
  lock.attempt("lock", [&](int descriptor) {
    obstacle = flock(descriptor, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    return obstacle == EINTR ? -1 : 0;
  });
  if (obstacle == EWOULDBLOCK) return false;
  const std::string text = make_text();

  // One name is enough under the lock, and a killed writer's draft does not pile up. Some network
  // file systems have no locks: the last of two writers at once then wins.
  const fs::path draft_path =
      target.string() + ".new" + (obstacle == 0 ? "" : std::to_string(std::random_device()()));
  fs::remove(draft_path);
  const File draft(draft_path, O_WRONLY | O_CREAT | O_EXCL);
  for (size_t written = 0; written < text.size();) {
    written += draft.attempt("write", [&](int descriptor) {
      return write(descriptor, text.data() + written, text.size() - written);
    });
  }
  draft.attempt("write", fsync);
  if (fs::exists(target)) fs::permissions(draft_path, fs::status(target).permissions());
  fs::rename(draft_path, target);
  return true;
}

}  // namespace thops
