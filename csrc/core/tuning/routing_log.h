#pragma once

#include <string>
#include <vector>

namespace thops {

// What the routers of one thread do while it is watched.
struct RoutingLog {
  std::vector<std::string> forced;  // these go first wherever they fit, even if they do not pay
  std::vector<std::string> taken;
};

// Null ends the watch.
void watch_routing(RoutingLog* log);

}  // namespace thops
