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
  // Among many ops, a large error may be a branch that rounding flipped, which takes many float64
  // runs to rule out. Fewer will do for ops that are part of a piece which is known to be wrong.
  enum class Scope { kManyOps, kInsideWrongPiece, kOneOp };

  // Makes the two runs.
  RunPair(Replayer& replayer, SubjectId subject, Scope scope = Scope::kManyOps);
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
