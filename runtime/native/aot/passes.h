#pragma once

// From a traced graph to the graphs that run.

#include "program/ir/program.h"
#include "runtime/native/aot/faults.h"
#include "runtime/native/aot/graph.h"

namespace gradiff::native {

struct CompilerOptions {
  // A program's `config` sets these, through the settings that do the same in PyTorch.
  bool merge_subexpressions = true;
  bool elide_casts = true;
  bool fuse_bias = true;
  enum class Recompute : uint8_t { kViews, kPointwise, kAll } recompute = Recompute::kViews;

  Faults faults = {};
};

CompilerOptions compiler_options(const Program& program, Faults faults);

// Leaves dead nodes behind for `partition` or `without_dead_code`.
void optimize(Graph& graph, const CompilerOptions& options);

Graph without_dead_code(const Graph& graph);

struct Partition {
  // From the primal inputs to the results, followed by the values to save.
  Graph forward;
  // From the saved values, followed by the results' gradients, to the inputs' gradients.
  Graph backward;
};

// `joint` has `inputs` primal inputs and then the tangents, and `results` outputs and then the
// gradients.
Partition partition(const Graph& joint, size_t inputs, size_t results,
                    const CompilerOptions& options);

}  // namespace gradiff::native
