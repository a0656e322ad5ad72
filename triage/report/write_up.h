#pragma once

// The last stage of triage turns an explained divergence into the case that is stored: a finding,
// a repro script, an issue draft and the compiler's graphs.

#include <string>

#include "triage/explain/explain.h"
#include "triage/store/case.h"

namespace gradiff {

// A program that diverges on a target, and the explanation of that divergence.
struct Explained {
  Program program;
  Target target;
  Explanation explanation;
};

// Builds the case to store. It finds the part of the compiler to blame, runs the repro to get the
// compiler's graphs, and runs the program on the baseline PyTorch if there is one. `with_same`
// makes the repro print PyTorch's own accuracy check too.
Case write_up(Engines& engines, Engine& engine, Explained explained, bool with_same);

// Builds a case from the explanation alone, for a user who has pressed Ctrl-C and will not wait.
Case write_up_without_running(EnginePool& pool, Explained explained, bool with_same);

// Builds the record that is stored as `finding.json`, including its id and title. `program` should
// be reduced, and `explanation` must describe that program's divergence.
Finding make_finding(const Program& program, const Target& target, const Explanation& explanation,
                     const std::string& torch_version);

}  // namespace gradiff
