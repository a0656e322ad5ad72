#pragma once

// Counts what a job has run, for the status line, the summary and the campaign's record.

#include "oracles/judgement.h"
#include "program/ir/program.h"
#include "program/target/target.h"
#include "runtime/observations.h"
#include "triage/store/runs.h"

namespace gradiff {

// Counts a job's programs, runs and verdicts. Each program runs on several sets of inputs, and
// `is_first_set` is true only for the first, so that the program and its compile are counted once.
class Statistics {
 public:
  void add_eager_run(const Observations& eager, bool is_first_set);
  void add_compiled_run(const Program& program, const Observations& compiled, bool is_first_set);
  void add_verdict(const Judgement& judgement, const Target& target, double seconds);
  void add_rejected_program() { ++counts_.rejected; }

  const Counts& counts() const { return counts_; }

 private:
  Counts counts_;
};

}  // namespace gradiff
