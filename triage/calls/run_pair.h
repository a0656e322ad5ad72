#pragma once

// One eager and one compiled replay of a call or a piece, and the oracle's comparison of them.

#include <memory>

#include "oracles/comparison.h"
#include "runtime/torch/replay/replayer.h"

namespace gradiff {

// This listener gets a short phrase, such as "float64 runs of the call", as the work proceeds.
using OnProgress = std::function<void(const std::string&)>;

class RunPair {
 public:
  // Makes the two runs. `is_single_op` says that the subject is a piece of one op.
  RunPair(Replayer& replayer, SubjectId subject, bool is_single_op = false);
  RunPair(const RunPair&) = delete;
  RunPair& operator=(const RunPair&) = delete;

  // Judges from up to three float64 runs. Agreement is final, and any other verdict may still
  // change in `judge_fully`.
  Judgement judge_quickly();
  Judgement judge_fully();

  // Whether the two runs differ in any way.
  bool differs() const;
  int ops_run() const { return compiled_.ops_run; }
  const Observations& eager() const { return eager_; }
  const Comparison& comparison() const { return comparison_; }

 private:
  std::unique_ptr<Trial> trial_;
  Observations eager_;
  Observations compiled_;
  Comparison comparison_;
  bool has_all_rounds_ = false;
};

// Whether two divergences could be one bug, seen in a whole call and in a part of it.
bool may_be_one_bug(const Divergence& whole, const Divergence& part);

}  // namespace gradiff
