#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "oracles/judgement.h"
#include "runtime/engine.h"

// A divergence is explained by experiment: change one thing, and see whether it is still there.
namespace gradiff {

inline constexpr std::string_view kAssumptionCause = "backward-autocast-assumption";

struct Cause {
  std::string name;
  std::string description;
  // The change that was seen to remove the divergence.
  std::string remedy;
};

struct Explanation {
  Judgement judgement;
  // The simplest of PyTorch's backends that shows the divergence.
  std::string first_backend = {};
  std::vector<Cause> causes = {};
};

// The least that `backend` does on the way to its result, as a phrase.
std::string_view stage_of(std::string_view backend);

// Tries the backends below `backend`, from the simplest up, for a divergence of the same kind.
std::string first_backend(const std::string& backend, DivergenceKind kind,
                          const std::function<Judgement(const std::string&)>& judge_on);

// `python_value` is the true setting; none is true if backward runs under several contexts.
Cause assumption_cause(const std::optional<std::string>& python_value);

// Whether some compiled function's assumption about autocast in backward may be false.
bool may_assume_falsely(const Program& program, Device device);

// The outcome of stating the true assumption in a diverging program.
struct AssumptionExperiment {
  // Set if that removed the divergence.
  std::optional<Cause> cause;
  // Otherwise, if it diverges even so: that program, which shows something else.
  std::optional<std::pair<Program, Judgement>> remainder;
};
AssumptionExperiment try_true_assumption(Engine& engine, const Program& program,
                                         const Target& target);

// Judges the program in a fresh process and, if it diverges, runs the experiments.
Explanation explain(Engine& engine, const Program& program, const Target& target);

}  // namespace gradiff
