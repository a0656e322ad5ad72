#pragma once

// The third stage of triage explains a divergence by experiment: it changes one thing at a time and
// looks whether the divergence is still there.

#include <optional>
#include <string>
#include <vector>

#include "triage/confirm/engines.h"
#include "triage/confirm/find_cause.h"

namespace gradiff {

struct Explanation {
  Judgement judgement;
  // The simplest of PyTorch's backends that shows the divergence.
  std::string first_backend = {};
  std::vector<Cause> causes = {};
  // The parts of the compiler that `find_blame` names.
  std::vector<std::string> blame = {};
  // The run that the native eager engine agrees with: "eager", "compiled" or "neither". Empty if
  // that engine could not tell.
  std::string native_agrees_with = {};
  // The verdicts of the other PyTorch versions that the user gave with `--python`.
  std::vector<VersionVerdict> versions = {};
  // `interpreter` is set if the kernels ran in Triton's interpreter.
  struct Interpreter {
    // The seed from which gradiff drew the Triton kernels' block sizes, or 0 if Inductor chose them
    // itself.
    int64_t block_sizes;
  };
  std::optional<Interpreter> interpreter = {};
  // False if the program is known to draw no random number.
  bool draws_random = true;

  std::string cause_name() const { return causes.empty() ? "" : causes[0].name; }
};

// Judges the program in a fresh process. If it diverges, also finds the simplest backend that shows
// this, any known cause, and what the native engine and other PyTorch versions make of the program.
Explanation explain(Engines& engines, Engine& engine, const Program& program, const Target& target);

}  // namespace gradiff
