#pragma once

// The AOT engine's graph optimisations.

#include "runtime/native/aot/graph.h"
#include "runtime/native/aot/options.h"

namespace gradiff::native {

// Elides casts, fuses biases into products and merges common subexpressions. The nodes that become
// dead stay in the graph until `partition` or `without_dead_code` removes them.
void optimize(Graph& graph, const CompilerOptions& options);

}  // namespace gradiff::native
