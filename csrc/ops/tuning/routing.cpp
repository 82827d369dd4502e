// Lets Python see and force the strategies that this thread's calls take.
#include <torch/library.h>

#include <optional>

#include "core/tuning/routing_log.h"

namespace thops::ops {
namespace {

thread_local std::optional<RoutingLog> watched;

void start_watching(std::vector<std::string> forced) {
  TORCH_CHECK(!watched, "thops: this thread's routing is watched already");
  watched = {std::move(forced), {}};
  watch_routing(&*watched);
}

std::vector<std::string> stop_watching() {
  watch_routing(nullptr);
  return std::exchange(watched, std::nullopt).value_or(RoutingLog{}).taken;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  library.def("_start_watching_routes(str[] forced) -> ()", start_watching);
  library.def("_stop_watching_routes() -> str[]", stop_watching);
}

}  // namespace thops::ops
