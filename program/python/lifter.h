#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// A tensor that the eager and the compiled run both report at the end of the program.
struct Observed {
  // The tensor's name, such as "y", or "w.grad" for a gradient.
  std::string label;
  bool is_gradient = false;
  // The line of the `.prog` file that gave the tensor its value, or 0 if there is no file.
  int line = 0;
};

// Lists every tensor of `main` in program order, and then the gradients that autograd keeps for
// them.
std::vector<Observed> observed_tensors(const Checker& finished, const Program& program);

// A program as Python source, which the worker executes and a repro contains.
struct Lifted {
  // The imports, settings, functions and classes. Programs that differ only in their inputs' values
  // have the same definitions, so the worker can reuse compiled code between them.
  std::string definitions;
  // The function `run()` and its helpers. `run()` makes the inputs, runs the program and returns a
  // dict of the tensors to compare. When the native engines are compared with eager PyTorch, it
  // also calls `inputs_are_made()`, to tell the worker where the program's own ops begin.
  std::string run;
};

// Translates a program that passes `check` to Python. If `only` is given, `run()` returns no dict
// but the tensors that `only` names, such as "y" or "w.grad": nothing, one tensor or a tuple.
Lifted lift(const Program& program, const Target& target,
            const std::optional<std::vector<std::string>>& only = std::nullopt);

}  // namespace gradiff
