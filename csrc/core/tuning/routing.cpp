#include "core/tuning/routing.h"

#include <algorithm>

#include "core/tuning/routing_log.h"

namespace thops {
namespace {

thread_local RoutingLog* watching = nullptr;

template <class IsWanted>
const char* run_first(std::initializer_list<Strategy> strategies, IsWanted is_wanted) {
  for (const Strategy& strategy : strategies) {
    if (strategy.fits && is_wanted(strategy) && strategy.run()) return strategy.name;
  }
  return nullptr;
}

}  // namespace

const char* route(std::initializer_list<Strategy> strategies) {
  const auto pays = [](const Strategy& strategy) { return strategy.pays; };
  RoutingLog* log = watching;
  if (log == nullptr) return run_first(strategies, pays);

  const char* name = run_first(strategies, [&](const Strategy& strategy) {
    return std::ranges::count(log->forced, strategy.name) != 0;
  });
  if (name == nullptr) name = run_first(strategies, pays);
  if (name != nullptr) log->taken.emplace_back(name);
  return name;
}

void watch_routing(RoutingLog* log) {
  watching = log;
}

}  // namespace thops
