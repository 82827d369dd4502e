#include "core/tuning/space.h"

#include <algorithm>

namespace thops {

std::span<const TuningSpace> tuning_spaces() {
  static const std::vector<TuningSpace> spaces = [] {
    std::vector<TuningSpace> all(kTunables);
    for (const auto& family : {layout_tuning_spaces(), filter_tuning_spaces()}) {
      for (const TuningSpace& space : family) all[static_cast<int>(space.kernel)] = space;
    }
    return all;
  }();
  return spaces;
}

std::vector<TuningKey> TuningSpace::keys() const {
  std::vector<TuningKey> all;
  for (const int bytes : element_bytes) {
    for (int size = 0; size < kSizeClasses; ++size) {
      all.push_back({kernel, bytes, static_cast<SizeClass>(size)});
    }
  }
  return all;
}

std::vector<Configuration> TuningSpace::valid_points(int bytes) const {
  std::vector<Configuration> points(1);
  for (const TuningParameter& parameter : parameters) {
    std::vector<Configuration> extended;
    for (Configuration point : points) {
      for (const int value : parameter.values) {
        if (std::ranges::count(parameter.retired, value) != 0) continue;
        point[parameter.slot] = value;
        extended.push_back(point);
      }
    }
    points = std::move(extended);
  }
  std::erase_if(points, [&](const auto& point) { return objection(point, bytes) != nullptr; });
  return points;
}

std::string TuningSpace::describe(const Configuration& configuration) const {
  std::string text;
  for (size_t i = 0; i < parameters.size(); ++i) {
    text.append(i == 0 ? "" : " ").append(parameters[i].name).append("=");
    text.append(std::to_string(configuration[parameters[i].slot]));
  }
  return text;
}

std::string describe(TuningKey key) {
  return std::string(space_of(key.kernel).name)
      .append(" ")
      .append(std::to_string(key.element_bytes))
      .append(" ")
      .append(kSizeClassNames[static_cast<int>(key.size)]);
}

}  // namespace thops
