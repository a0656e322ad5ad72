#pragma once

// A summary of how a program uses the compiler, such as the number of graphs and whether shapes are
// dynamic. Other code reads this instead of looking for particular constructs.

#include "program/ir/program.h"

namespace gradiff {

struct Compilation {
  // Whether the program calls `torch.compile` at all.
  bool calls_compiler = false;
  // An estimate of how many graphs the compiler builds if each compiled function is called once.
  int graphs = 0;
  bool has_dynamic_shapes = false;
  bool has_compiled_autograd = false;
  // Whether Inductor is told to turn modules' weights into constants of the compiled code.
  bool freezes_weights = false;
  // Whether some function asks for a mode in which Inductor records CUDA graphs.
  bool has_cuda_graph_mode = false;
};

Compilation compilation_of(const Program& program);

}  // namespace gradiff
