#pragma once

// Judges one captured call, and finds where its divergence starts. The call is replayed as the user
// compiled it. In half precision the rounding of a whole model hides a small error in one layer, so
// each op is then judged by itself too.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "triage/calls/check_report.h"
#include "triage/calls/dynamo_search.h"
#include "triage/calls/piece_search.h"

namespace gradiff {

// Whether the call is so large that float64 runs of the script around it would be slow or blunt.
bool is_model(const CapturedCall& call);

// The constructor and the methods throw ReplayError.
class CallCheck {
 public:
  // Judges the call. `target` must name the backend that compiled it, or describe the user's own.
  CallCheck(Replayer& replayer, CapturedCall call, const Target& target, OnProgress progress);

  const Judgement& judgement() const { return judgement_; }
  const CapturedCall& call() const { return call_; }
  const Comparison& comparison() const { return whole_.comparison(); }
  // Returns a sentence on how thoroughly a healthy call was tested, or "" if it was tested whole.
  std::string how_it_was_tested() const;
  // Whether the ops should have been judged one by one, but a failure prevented that.
  bool was_tested_in_part() const { return !why_not_each_op_.empty(); }

  // The remaining methods are for a call that diverges, and `locate` must come first.
  Origin locate();
  // Judges whether the divergence is still there with a changed compiler. This does not throw.
  Judgement retest(const CompilerChange& change);
  // Whether a fresh compile shows the divergence. If not, any change would seem to cure it.
  bool shows_when_compiled_afresh();
  // Whether a check of the call, with a changed compiler, finds nothing wrong.
  bool is_healthy_with(const CompilerChange& change);
  std::vector<Exclusion> exclusions();
  std::vector<CapturedProgram> programs();

 private:
  bool is_corroborated();
  void search();
  Judgement judge_with(const CompilerChange& change);
  bool hides_small_errors() const;
  void look_for_small_errors();
  PieceSearch& pieces();
  Origin origin_in_dynamo();
  Origin origin_in_piece() const;

  Replayer& replayer_;
  CapturedCall call_;
  Target target_;
  OnProgress progress_;
  RunPair whole_;
  Judgement judgement_;
  std::optional<PieceSearch> pieces_;
  bool has_tested_each_op_ = false;
  // Why the ops could not be tested one by one, if that was tried and failed.
  std::string why_not_each_op_;
  // Whether the divergence is too small to show in the whole call.
  bool is_hidden_in_whole_ = false;
  bool has_searched_ = false;
  // Whether Dynamo's graphs show the divergence even when they run eagerly.
  bool is_in_dynamo_ = false;
  std::optional<bool> shows_afresh_;
  // At most one of these two is set.
  std::optional<WrongPiece> wrong_piece_;
  std::optional<WrongFrame> wrong_frame_;
};

}  // namespace gradiff
