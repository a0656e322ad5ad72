#pragma once

// Runs one program eagerly and compiled, on several input sets, and judges each pair of runs.

#include <deque>
#include <optional>
#include <set>
#include <string>

#include "fuzz/statistics.h"
#include "runtime/engine.h"
#include "support/files.h"
#include "support/rng.h"

namespace gradiff {

struct RunResult {
  struct Diverged {
    // The program, with the inputs on which it diverged.
    Program program;
    Judgement judgement;
    // The programs that the worker ran just before this one. If the divergence does not repeat in a
    // fresh process, state that they left behind may be its cause.
    std::deque<Program> before;
  };

  // False if the program failed in eager mode.
  bool is_valid = false;
  std::vector<SourceLine> lines = {};
  std::optional<Diverged> diverged = {};
  // The reason why the program was skipped, such as an op that the engine does not support. Empty
  // if the program was not skipped.
  std::optional<std::string> skip_reason = {};
};

class Runner {
 public:
  // Unless `record` is empty, the Python source of each compiled run is appended to that file.
  Runner(Engine& engine, Statistics& statistics, Path record);

  // A compile costs far more than a run, so a program is compiled once and run on many inputs. The
  // runs stop at the first divergence. `rng` draws the inputs.
  RunResult run(const Program& program, const Target& target, Rng& rng);
  // Runs a program that was made for eager to reject, and compiles it only if eager does so.
  RunResult run_rejected(const Program& program, const Target& target);

 private:
  // Runs and judges the program on one set of inputs, and adds the outcome to `result`. Returns
  // whether it is worth running the program on further inputs.
  bool run_input_set(Program program, int index, const Target& target, RunResult& result);
  // If `eager` ended in an error of PyTorch's, tests whether the compiled run raises one too.
  // Returns whether it made that test.
  bool compile_if_rejected(const Program& program, Trial& trial, const Observations& eager,
                           RunResult& result);
  void record(const Program& program, const Target& target, bool is_first_set) const;

  Engine& engine_;
  Statistics& statistics_;
  Path record_;
  std::deque<Program> recent_;
  // The messages of eager's errors that a compiled run has failed to raise.
  std::set<std::string> missing_errors_;
};

}  // namespace gradiff
