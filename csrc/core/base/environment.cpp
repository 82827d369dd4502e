#include "core/base/environment.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

namespace thops {

std::optional<uint32_t> count_in_environment(const char* name, uint32_t least, const char* unit) {
  const char* text = std::getenv(name);
  if (text == nullptr || text[0] == '\0') return std::nullopt;
  const char* end = text + std::strlen(text);
  uint32_t count = 0;
  const auto [stop, error] = std::from_chars(text, end, count);
  if (stop != end || error != std::errc() || count < least) {
    throw std::runtime_error(std::string("thops: ") + name + " must be a whole number of " + unit +
                             ", " + std::to_string(least) + " or more");
  }
  return count;
}

}  // namespace thops
