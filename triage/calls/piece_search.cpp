#include "triage/calls/piece_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Pieces are compiled together until their results take this many bytes. With their inputs and
// gradients they need about four times as much.
constexpr uint64_t kMostBytesInBatch = uint64_t{512} << 20U;

// Cuts the ops below `end` into ranges of `width`, after a first range of `offset` if that is not
// 0.
std::vector<OpRange> windows(int end, int width, int offset) {
  std::vector<OpRange> ranges;
  for (int first = offset == 0 ? 0 : offset - width; first < end; first += width)
    ranges.push_back({std::max(first, 0), std::min(first + width, end)});
  return ranges;
}

RunPair::Scope scope_of(const Piece& piece, bool is_inside_wrong_piece) {
  using enum RunPair::Scope;
  if (piece.ops.size() == 1) return kOneOp;
  return is_inside_wrong_piece ? kInsideWrongPiece : kManyOps;
}

bool is_in_backward(const WrongPiece& wrong) {
  return wrong.judgement.divergence.value().symptom.in_gradient;
}

}  // namespace

PieceSearch::PieceSearch(Replayer& replayer, SubjectId call, const RunPair& whole, bool builds_cpp,
                         OnProgress progress)
    : replayer_(replayer),
      call_(call),
      whole_(whole),
      builds_cpp_(builds_cpp),
      progress_(std::move(progress)),
      ops_(replayer.ops(call)) {}

std::optional<WrongPiece> PieceSearch::find_wrong_op(const std::optional<Divergence>& like) {
  untested_ = 0;
  return find_among(windows(static_cast<int>(ops_.size()), 1, 0),
                    like.value_or(Divergence{DivergenceKind::kValue}));
}

std::optional<WrongPiece> PieceSearch::find_wrong_range(const Divergence& like) {
  const int count = static_cast<int>(ops_.size());
  // An exception in one piece ends the compile of all, so it is looked for in the whole graph.
  const int narrowest = like.kind == DivergenceKind::kException ? std::max(count, 1) : 8;
  for (int width = narrowest;; width *= 4) {
    // The second set of ranges has the ops together that the first one cuts apart.
    for (const int offset : {0, width / 2}) {
      if (auto wrong = find_among(windows(count, width, offset), like))
        return narrowed(*std::move(wrong), like);
      if (width >= count) return std::nullopt;
    }
  }
}

bool PieceSearch::stop_allowing_half_backward() {
  return std::exchange(allows_half_backward_, false) &&
         std::ranges::any_of(ops_, &GraphOp::is_under_autocast);
}

std::vector<std::vector<OpRange>> PieceSearch::in_batches(
    const std::vector<OpRange>& ranges) const {
  std::vector<std::vector<OpRange>> batches;
  uint64_t bytes = 0;
  for (const OpRange& range : ranges) {
    if (batches.empty() || bytes > kMostBytesInBatch) {
      batches.emplace_back();
      bytes = 0;
    }
    batches.back().push_back(range);
    for (int op = range.first; op < range.end; ++op) bytes += ops_[op].result_bytes;
  }
  return batches;
}

std::optional<WrongPiece> PieceSearch::find_among(const std::vector<OpRange>& ranges,
                                                  const Divergence& like) {
  const std::vector<std::vector<OpRange>> batches = in_batches(ranges);
  std::optional<WrongPiece> in_backward;
  for (const std::vector<OpRange>& batch : batches) {
    std::vector<WrongPiece> found = test(batch, like, builds_cpp_);
    for (WrongPiece& wrong : found) {
      if (!is_in_backward(wrong) && confirm(wrong, batch, like)) return wrong;
    }
    // The backward pass goes through the ops in reverse.
    for (auto wrong = found.rbegin(); wrong != found.rend(); ++wrong) {
      if (!is_in_backward(*wrong) || !confirm(*wrong, batch, like)) continue;
      in_backward = *wrong;
      break;
    }
  }
  return in_backward;
}

std::vector<WrongPiece> PieceSearch::test(const std::vector<OpRange>& ranges,
                                          const Divergence& like, bool quick_build,
                                          bool is_inside_wrong_piece) {
  // Once this many pieces are wrong in the forward pass, the later ones cannot be the origin.
  constexpr int kEnoughInForward = 3;
  const std::string which =
      fmt::format("ops {} to {} of {}", ranges.front().first + 1, ranges.back().end, ops_.size());
  progress_(fmt::format("compiling {} in {}", which, counted(ranges.size(), "piece")));
  const Cut cut = replayer_.cut(call_, ranges, {quick_build, allows_half_backward_});
  untested_ += cut.untested;
  std::vector<WrongPiece> found;
  for (const Piece& piece : cut.differing) {
    progress_(fmt::format("judging op {} of {}", piece.ops.end, ops_.size()));
    Judgement judgement;
    if (std::ssize(found) - std::ranges::count_if(found, is_in_backward) < kEnoughInForward)
      judgement =
          RunPair(replayer_, piece.id, scope_of(piece, is_inside_wrong_piece)).judge_fully();
    if (judgement.diverges() && may_be_one_bug(like, *judgement.divergence)) {
      const int op = replayer_.op_behind(piece, judgement.divergence->label);
      found.push_back({piece, std::move(judgement), op});
    } else {
      untested_ += judgement.agrees() ? 0 : piece.ops.size();
      replayer_.forget({piece.id});
    }
  }
  return found;
}

Judgement PieceSearch::judge_alone(const Piece& piece, const CompilerChange& change) {
  const Cut cut = replayer_.compile_alone(call_, piece, change);
  if (cut.untested > 0) return inconclusive("the piece cannot run by itself");
  if (cut.differing.empty()) return {Verdict::kAgree, "the piece gives eager's values"};
  Judgement judgement =
      RunPair(replayer_, cut.differing[0].id, scope_of(piece, true)).judge_fully();
  replayer_.forget({cut.differing[0].id});
  return judgement;
}

bool PieceSearch::confirm(WrongPiece& wrong, const std::vector<OpRange>& batch,
                          const Divergence& like) {
  progress_(fmt::format("confirming {}", ops_[wrong.op].place.op));
  wrong.is_wrong_alone = judge_alone(wrong.piece, {}).diverges();
  // The quick build of kernels is gradiff's own, so only Inductor's build counts.
  if (!wrong.is_wrong_alone && builds_cpp_) {
    const int untested = untested_;
    const auto is_same = [&](const WrongPiece& each) { return each.piece.ops == wrong.piece.ops; };
    const bool is_wrong_again = std::ranges::any_of(test(batch, like, false), is_same);
    untested_ = untested;
    if (!is_wrong_again) return false;
  }
  // If the call diverges by itself, a wrong piece needs no proof that it matters.
  if (whole_.comparison().has_large_error() || !is_numeric(like.kind) ||
      accounts_for_the_call(wrong))
    return true;
  untested_ += wrong.piece.ops.size();
  return false;
}

// Cutting a graph changes what is fused, so a piece can be wrong where the user's call is not. To
// tell, the piece's errors are put into an eager run. They must change the call's results, and not
// by far more than the real compiled call differs from eager.
bool PieceSearch::accounts_for_the_call(const WrongPiece& wrong) {
  constexpr double kTimesAsFar = 8;
  constexpr size_t kFewestElements = 64;
  const Observations with_errors =
      replayer_.run_compiled(replayer_.with_errors_of(call_, wrong.piece));
  const Comparison comparison(whole_.eager(), with_errors);
  std::map<std::string, double> real;
  double largest = 0;
  for (const Difference& each : whole_.comparison().differences())
    largest = std::max(largest, real[each.eager->label] = each.relative_distance());
  const auto is_far_larger = [&](const Difference& each) {
    const bool is_small = each.eager->array->size() < kFewestElements;
    return each.relative_distance() > kTimesAsFar * (is_small ? largest : real[each.eager->label]);
  };
  const std::vector<Difference>& felt = comparison.differences();
  return 2 * std::ranges::count_if(felt, is_far_larger) < std::ssize(felt);
}

// Finds by bisection how early the range can end, and then how late it can start.
WrongPiece PieceSearch::narrowed(WrongPiece wrong, const Divergence& like) {
  const auto try_range = [&](OpRange range) {
    std::vector<WrongPiece> found = test({range}, like, false, true);
    if (found.empty()) return false;
    wrong = std::move(found[0]);
    wrong.is_wrong_alone = true;
    return true;
  };
  if (!wrong.is_wrong_alone) return wrong;
  for (int too_early = wrong.piece.ops.first; wrong.piece.ops.end - too_early > 1;) {
    const int end = (too_early + wrong.piece.ops.end) / 2;
    if (!try_range({wrong.piece.ops.first, end})) too_early = end;
  }
  for (int too_late = wrong.piece.ops.end; too_late - wrong.piece.ops.first > 1;) {
    const int first = (wrong.piece.ops.first + too_late) / 2;
    if (!try_range({first, wrong.piece.ops.end})) too_late = first;
  }
  return wrong;
}

}  // namespace gradiff
