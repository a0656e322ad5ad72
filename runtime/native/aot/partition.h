#pragma once

// Splits a traced graph into a forward graph and a backward graph, as AOTAutograd's partitioner
// does.

#include "runtime/native/aot/graph.h"
#include "runtime/native/aot/options.h"

namespace gradiff::native {

// Returns a copy of `graph` without the nodes that no output depends on. All inputs are kept.
Graph without_dead_code(const Graph& graph);

struct Partition {
  // The forward graph takes the compiled code's input tensors. It returns that code's results,
  // followed by the values that are saved for the backward pass.
  Graph forward;
  // The backward graph takes the values that the forward graph saved, followed by the gradients of
  // the forward's results. It returns the gradients of the forward's inputs.
  Graph backward;
};

// Splits a graph that holds both the forward and the backward pass into one graph for each. `joint`
// takes the forward's inputs and then the gradients of its results, and returns the forward's
// results and then the gradients of its inputs. `inputs` and `results` say how many inputs and
// results the forward has.
Partition partition(const Graph& joint, size_t inputs, size_t results,
                    const CompilerOptions& options);

}  // namespace gradiff::native
