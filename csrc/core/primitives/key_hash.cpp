#include "core/primitives/key_hash.h"

#include <random>

namespace thops {

uint32_t process_salt() {
  static const uint32_t salt = std::random_device()();
  return salt;
}

}  // namespace thops
