#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fusion/graph.h"

namespace thops::fuse {

// A small elementwise value of a program along slices as text, such as "mul(sub(x0,s1),s2)", by
// which a device can find a loop that was compiled for it. The leaves are numbered as they first
// appear: x is an input's element, k a kept value, and s a slice's value.
struct Sketch {
  std::string text;  // empty if the value is too long, or mixes types
  std::vector<NodeId> leaves;
  std::optional<DType> stored;  // of all the inputs among them
};

Sketch sketch_of(std::span<const Node> nodes, NodeId id, std::span<const NodeId> kept);

}  // namespace thops::fuse
