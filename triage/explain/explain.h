#pragma once

// A divergence is explained by experiment: change one thing, and see whether it is still there.

#include "triage/confirm/engines.h"

namespace gradiff {

struct Explanation {
  Judgement judgement;
  // The simplest of PyTorch's backends that shows the divergence.
  std::string first_backend = {};
  std::vector<Cause> causes = {};
  // The part of that backend that PyTorch's bisector names.
  std::string blame = {};
  // Which sides the native eager engine agrees with: "eager", "compiled" or "neither".
  std::string native_agrees_with = {};
  // On the other PyTorch versions that were given.
  std::vector<VersionVerdict> versions = {};
  // Set if the kernels ran in Triton's interpreter.
  struct Interpreter {
    // 0 for Inductor's own choice.
    int64_t block_sizes;
  };
  std::optional<Interpreter> interpreter = {};

  std::string cause_name() const { return causes.empty() ? "" : causes[0].name; }
};

// Tries the backends below `backend`, from the simplest up, for a divergence of the same kind.
// Inductor's C++ code is among them only if `torch` is given and can compile it.
std::string first_backend(const std::string& backend, DivergenceKind kind, PyTorch* torch,
                          const std::function<Judgement(const std::string&)>& judge_on);

// The same for a divergence that was seen. A simpler backend clears Triton's interpreter of the
// blame, so there it must show the same symptom at the same place.
std::string first_backend(const std::string& backend, const Divergence& seen, PyTorch* torch,
                          const std::function<Judgement(const std::string&)>& judge_on);

// Whether some compiled function's assumption about autocast in backward may be false.
bool may_assume_falsely(const Program& program, Device device);

// A diverging program, with its known cause if it has one.
struct Diverging {
  Program program;
  Judgement judgement;
  std::optional<Cause> cause = {};

  const Divergence& divergence() const { return judgement.divergence.value(); }
  std::string cause_name() const { return cause ? cause->name : ""; }
};

// Looks for a known cause. If the program diverges even with true assumptions, it shows something
// else, and it is that version which is returned.
Diverging find_cause(Engines& engines, Engine& engine, Diverging found, const Target& target);

// The same, but only for causes that are told without rewriting the program.
std::optional<Cause> recognise(Engines& engines, Engine& engine, const Program& program,
                               const Judgement& judgement, const Target& target);

// Judges the program in a fresh process and, if it diverges, runs the experiments.
Explanation explain(Engines& engines, Engine& engine, const Program& program, const Target& target);

}  // namespace gradiff
