#pragma once

#include <cstdint>
#include <optional>

namespace thops {

// Nothing if the variable is unset or empty. Throws std::runtime_error for anything but a whole
// number from `least` up; `unit` is for that message.
std::optional<uint32_t> count_in_environment(const char* name, uint32_t least, const char* unit);

}  // namespace thops
