#pragma once

#include <string>

#include "core/fusion/graph.h"

namespace thops::fuse {

// A graph as text again, with every type spelled out, so that it can go through the dispatcher.
struct Restated {
  std::string text;             // empty if there are no results
  std::vector<int> parameters;  // the positions of the inputs that it takes
};

// Its parameters are the inputs that the outputs need, and the first `kept_inputs` in any case.
// The `given` nodes are not computed, but become inputs at the positions from `first_given` on.
Restated restate(const Graph& graph, std::span<const Output> outputs, int kept_inputs = 0,
                 std::span<const NodeId> given = {}, int first_given = 0);

}  // namespace thops::fuse
