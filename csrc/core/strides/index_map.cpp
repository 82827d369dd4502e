#include "core/strides/index_map.h"

#include <stdexcept>

namespace thops {

void check_countable(bool fits) {
  if (!fits) throw std::runtime_error("thops: the tensor has too many parts to count");
}

}  // namespace thops
