#pragma once

// Cuts the graphs that run out of a traced graph, as AOTAutograd's partitioner does.

#include "runtime/native/aot/graph.h"
#include "runtime/native/aot/options.h"

namespace gradiff::native {

// Returns a copy of `graph` without the nodes that no output depends on. All inputs are kept.
Graph without_dead_code(const Graph& graph);

struct Partition {
  // The forward graph takes the primal inputs, and returns the results and then the saved values.
  Graph forward;
  // The backward graph takes the saved values and then the tangents, and returns the gradients.
  Graph backward;
};

// Splits a joint graph into its forward and backward. The joint graph takes `inputs` primal inputs
// and then the tangents, and returns `results` results and then the inputs' gradients.
Partition partition(const Graph& joint, size_t inputs, size_t results,
                    const CompilerOptions& options);

}  // namespace gradiff::native
