#include "triage/calls/call_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "oracles/outcome.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr int kFewestOpsInModel = 32;

RunPair replay_whole(Replayer& replayer, const CapturedCall& call, const OnProgress& progress) {
  progress("replaying the call of " + call.name);
  return {replayer, call.id};
}

// If no op of a frame computes a new value, the line to show is that of a custom backward, which
// Dynamo must trace in advance, or else that of the frame's last op.
std::optional<ModelPlace> likeliest_op(const std::vector<GraphOp>& ops, bool is_in_backward) {
  if (ops.empty()) return std::nullopt;
  const auto custom = std::ranges::find(ops, "autograd_function_apply",
                                        [](const GraphOp& each) { return each.place.op; });
  return (is_in_backward && custom != ops.end() ? *custom : ops.back()).place;
}

bool are_on_one_line(const std::vector<GraphOp>& ops) {
  return !ops.empty() && std::ranges::all_of(ops, [&](const GraphOp& op) {
    return op.place.file == ops.back().place.file && op.place.line == ops.back().place.line;
  });
}

Judgement seen_only_in_part(Judgement part, const CapturedCall& call, const std::string& which) {
  part.reason = fmt::format(
      "in the call of {}, {}, when {} is given eager's values. The rounding of the whole call "
      "hides an error of this size",
      call.name, part.reason, which);
  return part;
}

}  // namespace

bool is_model(const CapturedCall& call) {
  constexpr uint64_t kFewestElementsInModel = uint64_t{1} << 22U;
  return call.ops >= kFewestOpsInModel || (call.ops > 0 && call.elements >= kFewestElementsInModel);
}

CallCheck::CallCheck(Replayer& replayer, CapturedCall call, const Target& target,
                     OnProgress progress)
    : replayer_(replayer),
      call_(std::move(call)),
      target_(target),
      progress_(std::move(progress)),
      whole_(replay_whole(replayer, call_, progress_)) {
  call_.ops = std::max(call_.ops, whole_.ops_run());
  progress_("float64 runs of the call of " + call_.name);
  judgement_ = whole_.judge_quickly();
  const std::optional<Failure>& failure = whole_.eager().failure();
  if (judgement_.agrees() && failure) {
    judgement_ = {Verdict::kInvalid, "the backward fails in eager too: " + describe(*failure)};
    return;
  }
  if (comparison().differences().empty()) return;
  // The ops come before more float64 runs of the whole call, which are slower and show less.
  if (call_.ops >= kFewestOpsInModel && comparison().has_large_error()) {
    if (is_corroborated()) return;
  } else if (hides_small_errors()) {
    look_for_small_errors();
  }
  if (is_hidden_in_whole_ || judgement_.agrees()) return;
  progress_("more float64 runs of the call of " + call_.name);
  judgement_ = whole_.judge_fully();
}

// A large error after a few float64 runs may be a branch that rounding flipped. It is none if some
// part of the call is wrong on eager's values too.
bool CallCheck::is_corroborated() {
  if (!judgement_.diverges()) return false;
  progress_ = [report = std::move(progress_),
               label = judgement_.divergence->label](const std::string& doing) {
    report(fmt::format("{} ({} is far from eager)", doing, label));
  };
  try {
    search();
  } catch (const ReplayError&) {
    return false;
  }
  return wrong_piece_ || is_in_dynamo_;
}

bool CallCheck::hides_small_errors() const {
  constexpr double kLargestHarmlessNoise = 1e-4;
  const std::optional<Judgement> otherwise = comparison().judgement_without_values();
  const auto is_noisy = [](const Difference& each) {
    return each.assessment && each.assessment->figures.eager_error > kLargestHarmlessNoise;
  };
  // A few tensors are noisy in any model, such as the gradient of a bias in front of a norm.
  const std::vector<Difference>& all = comparison().differences();
  return call_.ops >= kFewestOpsInModel && !(otherwise && otherwise->diverges()) &&
         4 * std::ranges::count_if(all, is_noisy) >= std::ssize(all);
}

void CallCheck::look_for_small_errors() {
  try {
    wrong_piece_ = pieces().find_wrong_op({});
    has_tested_each_op_ = true;
    if (!wrong_piece_) {
      const Observations graphs = replayer_.run_compiled(replayer_.without_backend(call_.id));
      if (!Comparison(whole_.eager(), graphs).differences().empty())
        wrong_frame_ = find_wrong_module(replayer_, call_.id, false, progress_);
    }
  } catch (const ReplayError& error) {
    why_not_each_op_ = error.what();
  }
  is_hidden_in_whole_ = wrong_piece_ || wrong_frame_;
  if (wrong_piece_) judgement_ = seen_only_in_part(wrong_piece_->judgement, call_, "that op");
  if (wrong_frame_) judgement_ = seen_only_in_part(wrong_frame_->judgement, call_, "that module");
}

PieceSearch& CallCheck::pieces() {
  if (!pieces_)
    pieces_.emplace(replayer_, call_.id, whole_, with_quick_build(target_).quick_build, progress_);
  return *pieces_;
}

std::string CallCheck::how_it_was_tested() const {
  if (was_tested_in_part()) {
    return fmt::format(
        "The ops of {} could not all be judged one by one ({}), so a small error in one of them "
        "would not be seen.",
        call_.name, why_not_each_op_);
  }
  if (!has_tested_each_op_) return "";
  const size_t count = pieces_.value().ops().size();
  return fmt::format("{} of the {} of {} were also judged one by one, on eager's values.",
                     pieces_->untested() == 0 ? "All" : std::to_string(count - pieces_->untested()),
                     counted(count, "op"), call_.name);
}

void CallCheck::search() {
  if (is_hidden_in_whole_ || has_searched_) return;
  const Divergence divergence = judgement_.divergence.value();
  progress_("looking for the origin");
  const Observations graphs = replayer_.run_compiled(replayer_.without_backend(call_.id));
  is_in_dynamo_ = comparison().retest(graphs).diverges();
  if (!is_in_dynamo_) {
    if (!has_tested_each_op_ && divergence.kind != DivergenceKind::kException)
      wrong_piece_ = pieces().find_wrong_op(divergence);
    if (!wrong_piece_) wrong_piece_ = pieces().find_wrong_range(divergence);
    if (!wrong_piece_ && divergence.symptom.in_gradient && pieces().stop_allowing_half_backward())
      wrong_piece_ = pieces().find_wrong_op(divergence);
  }
  has_searched_ = true;
}

Origin CallCheck::locate() {
  search();
  if (is_in_dynamo_ || wrong_frame_) return origin_in_dynamo();
  if (wrong_piece_) return origin_in_piece();
  const bool is_in_backward = judgement_.divergence.value().symptom.in_gradient;
  const std::vector<GraphOp>& ops = pieces().ops();
  // The pieces have the ops of each checkpoint, but do not recompute them.
  const auto recomputed = std::ranges::find_if(ops, &GraphOp::is_in_checkpoint);
  if (is_in_backward && recomputed != ops.end() && shows_when_compiled_afresh())
    return {recomputed->place, Origin::Evidence::kCheckpoint, true};
  ModelPlace place = are_on_one_line(ops) ? ops.back().place : call_.place;
  place.op.clear();
  return {place, Origin::Evidence::kNone, is_in_backward};
}

Origin CallCheck::origin_in_dynamo() {
  std::vector<GraphOp> ops;
  if (!wrong_frame_) {
    WrongFrame own{call_, judgement_};
    // These come first, because tracing the modules discards the graphs that the user's call ran.
    if (judgement_.divergence.value().kind != DivergenceKind::kException) {
      ops = pieces().ops();
      own.op = replayer_.first_op_unlike_eager(call_.id);
    }
    wrong_frame_ = find_wrong_module(replayer_, call_.id, true, progress_).value_or(own);
  }
  const Divergence& divergence = wrong_frame_->judgement.divergence.value();
  if (wrong_frame_->call.id != call_.id && divergence.kind != DivergenceKind::kException)
    ops = replayer_.ops(wrong_frame_->call.id);
  Origin origin{wrong_frame_->call.place, Origin::Evidence::kDynamo,
                divergence.symptom.in_gradient};
  if (const std::optional<int> op = wrong_frame_->op) {
    origin.place = ops.at(*op).place;
    origin.is_in_backward = false;
  } else if (const std::optional<ModelPlace> suspect = likeliest_op(ops, origin.is_in_backward)) {
    origin.place.file = suspect->file;
    origin.place.line = suspect->line;
    origin.is_line_guessed = !are_on_one_line(ops);
  }
  return origin;
}

Origin CallCheck::origin_in_piece() const {
  const WrongPiece& wrong = wrong_piece_.value();
  const std::vector<GraphOp>& ops = pieces_.value().ops();
  Origin origin{ops.at(wrong.op).place, Origin::Evidence::kPiece,
                wrong.judgement.divergence.value().symptom.in_gradient};
  for (int op = wrong.piece.ops.first; wrong.piece.ops.size() > 1 && op < wrong.piece.ops.end; ++op)
    origin.together.push_back(ops[op].place);
  return origin;
}

Judgement CallCheck::retest(const CompilerChange& change) {
  try {
    if (shows_when_compiled_afresh()) return judge_with(change);
    return inconclusive("any change would seem to cure it, since a fresh compile does");
  } catch (const ReplayError& error) {
    return inconclusive(error.what());
  }
}

Judgement CallCheck::judge_with(const CompilerChange& change) {
  const bool has_other_backend = !change.backend.empty();
  if (wrong_frame_ && has_other_backend) return judgement_;
  // A piece compiles in a moment. If it is still wrong, the whole call need not be compiled again.
  if (wrong_piece_ && change.dropped_options.empty() &&
      (wrong_piece_->is_wrong_alone || has_other_backend)) {
    Judgement alone = pieces().judge_alone(wrong_piece_->piece, change);
    if (alone.diverges() && may_be_one_bug(judgement_.divergence.value(), *alone.divergence))
      return judgement_;
    if (has_other_backend) return alone;
  }
  if (is_hidden_in_whole_) return is_healthy_with(change) ? Judgement{} : judgement_;
  return comparison().retest(replayer_.run_compiled(replayer_.vary(call_.id, change)));
}

bool CallCheck::shows_when_compiled_afresh() {
  if (wrong_piece_ || (wrong_frame_ && wrong_frame_->call.id != call_.id)) return true;
  if (!shows_afresh_) shows_afresh_ = judge_with({}).diverges();
  return *shows_afresh_;
}

bool CallCheck::is_healthy_with(const CompilerChange& change) {
  CapturedCall varied = call_;
  varied.id = replayer_.vary(call_.id, change);
  Target target = target_;
  if (!change.backend.empty()) target.backend = change.backend;
  const auto progress = [&](const std::string& doing) { progress_("trying a remedy, " + doing); };
  const bool is_healthy = CallCheck(replayer_, varied, target, progress).judgement().agrees();
  replayer_.forget({varied.id});
  return is_healthy;
}

std::vector<Exclusion> CallCheck::exclusions() {
  if (wrong_piece_) return replayer_.exclusions(call_.id, call_.id, wrong_piece_->op);
  if (wrong_frame_) return replayer_.exclusions(call_.id, wrong_frame_->call.id, wrong_frame_->op);
  return {};
}

std::vector<CapturedProgram> CallCheck::programs() {
  if (!wrong_piece_) return {};
  std::vector<Piece> pieces{wrong_piece_->piece};
  // A backend may go wrong at an op only because of what comes before it.
  if (!wrong_piece_->is_wrong_alone) {
    const Cut cut = replayer_.cut(call_.id, {{0, wrong_piece_->piece.ops.end}}, {});
    if (!cut.differing.empty()) pieces.push_back(cut.differing.back());
  }
  std::vector<CapturedProgram> programs;
  using enum ProgramInputs;
  for (const ProgramInputs inputs : {kSeeded, kSeededInFloat32, kReal}) {
    for (const Piece& piece : pieces) {
      std::string text = replayer_.program_text(piece, inputs);
      if (!text.empty() && std::ranges::count(programs, text, &CapturedProgram::text) == 0)
        programs.push_back({std::move(text), inputs == kReal});
    }
  }
  return programs;
}

}  // namespace gradiff
