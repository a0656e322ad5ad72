#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// A tensor that both sides of a comparison report when the program has run.
struct Observed {
  // "y" or "w.grad".
  std::string label;
  bool is_gradient = false;
  // The line of the `.prog` file that gave it its value, or 0.
  int line = 0;
};

// Every tensor of `main`, and the gradients that autograd keeps for them, in program order.
std::vector<Observed> observed_tensors(const Checker& finished, const Program& program);

// A program as Python. The worker executes this very text, and a repro contains it.
struct Lifted {
  // Imports, settings, functions and classes. Compiled code is cached on these.
  std::string definitions;
  // `def run():` and its helpers. It makes the inputs, runs `main` and returns a dict of observed
  // tensors. Programs that differ only in their inputs' values have the same definitions.
  // Where PyTorch is another system's reference, it calls the worker's `inputs_are_made()`.
  std::string run;
};

// `program` must pass `check`. `only` limits what `run` returns to those labels.
Lifted lift(const Program& program, const Target& target,
            const std::optional<std::vector<std::string>>& only = std::nullopt);

// A value for `torch._functorch.config.backward_pass_autocast`, from `backward_autocast`.
std::string assumption_in_python(const Value& assumption, const Target& target);

}  // namespace gradiff
