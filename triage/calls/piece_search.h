#pragma once

// Looks for the ops at which a backend goes wrong. Each piece of the call's graphs is fed eager's
// values and gradients, so an error shows where it is made, with only its own rounding around it.

#include <optional>
#include <vector>

#include "triage/calls/run_pair.h"

namespace gradiff {

struct WrongPiece {
  Piece piece;
  Judgement judgement;
  // The op that computes the wrong result, or gets the wrong gradient.
  int op = 0;
  // Whether the piece is also wrong in a graph that has nothing else.
  bool is_wrong_alone = false;
};

class PieceSearch {
 public:
  // `whole` must outlive the search. It is the replay of the call as the user compiled it.
  PieceSearch(Replayer& replayer, SubjectId call, const RunPair& whole, bool builds_cpp,
              OnProgress progress);

  const std::vector<GraphOp>& ops() const { return ops_; }
  // The number of ops that `find_wrong_op` could not test.
  int untested() const { return untested_; }

  // Tests each op by itself. Returns the first with a wrong result, or else the one whose wrong
  // gradient the backward pass computes first. With `like`, it looks for a divergence of that kind.
  std::optional<WrongPiece> find_wrong_op(const std::optional<Divergence>& like);
  // Finds a short range of ops that is wrong only together, as when a fusion is at fault.
  std::optional<WrongPiece> find_wrong_range(const Divergence& like);
  // Ends what `CutOptions::allows_half_backward` describes. Returns whether that can make a
  // difference.
  bool stop_allowing_half_backward();
  // Compiles a piece in a graph of its own, and judges it.
  Judgement judge_alone(const Piece& piece, const CompilerChange& change);

 private:
  // Compiles the ranges together, and returns the pieces that are wrong.
  std::vector<WrongPiece> test(const std::vector<OpRange>& ranges, const Divergence& like,
                               bool quick_build, bool is_inside_wrong_piece = false);
  std::vector<std::vector<OpRange>> in_batches(const std::vector<OpRange>& ranges) const;
  std::optional<WrongPiece> find_among(const std::vector<OpRange>& ranges, const Divergence& like);
  bool confirm(WrongPiece& wrong, const std::vector<OpRange>& batch, const Divergence& like);
  bool accounts_for_the_call(const WrongPiece& wrong);
  WrongPiece narrowed(WrongPiece wrong, const Divergence& like);

  Replayer& replayer_;
  SubjectId call_;
  const RunPair& whole_;
  bool builds_cpp_;
  OnProgress progress_;
  std::vector<GraphOp> ops_;
  int untested_ = 0;
  bool allows_half_backward_ = true;
};

}  // namespace gradiff
