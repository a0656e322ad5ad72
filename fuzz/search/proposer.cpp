#include "fuzz/search/proposer.h"

#include "fuzz/feedback/domains.h"
#include "fuzz/search/native_selection.h"
#include "generators/generate.h"
#include "generators/mutate.h"
#include "program/constructs/compiler/compile.h"
#include "program/constructs/scopes/autocast.h"
#include "program/language/compilation.h"
#include "runtime/engine_pool.h"
#include "runtime/native/engine.h"
#include "support/error.h"
#include "triage/confirm/judge.h"
#include "triage/explain/explain.h"

namespace gradiff {
namespace {

constexpr int kCandidates = 12;
constexpr int kInductorCandidates = 48;
constexpr int kSensitiveCandidates = 12;
constexpr double kInterpretedCostlyWeight = 0.05;
// A diverging program's signals are counted several times, because other programs with those
// signals would mostly repeat the same bug.
constexpr int kTimesCountedIfDiverged = 4;

// Estimates the time to compile a program, in units of one op in a graph with static shapes.
double compile_cost(const Program& program, double graph_cost) {
  const Compilation asked = compilation_of(program);
  // A program's first call compiles, and about half of its later calls compile again.
  double rounds = 0.5;
  for_each_statement(program.main,
                     [&](const Statement& each) { rounds += each.has(Trait::kCall) ? 0.5 : 0; });
  return rounds *
         (graph_cost * asked.graphs + op_count(program) * (asked.has_dynamic_shapes ? 3 : 1) *
                                          (asked.has_compiled_autograd ? 4 : 1));
}

// Gives `weight` to the features that multiply a compile's cost but mostly test Dynamo and
// AOTAutograd.
Selection with_costly_features(Selection selection, double weight) {
  for (const Feature* feature : all_features()) {
    if (feature->is_costly) selection.suggest(*feature, weight);
  }
  return selection;
}

std::optional<Selection> with_false_assumptions(const Selection& selection) {
  if (selection.weight(kFalseAssumption) == 0 || selection.weight(kAutocast) == 0)
    return std::nullopt;
  try {
    Selection native = native_subset(selection);
    native.select_features("false_assumption=100");
    return native;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

Proposer::Proposer(const Selection& selection, const Target& target, bool is_guided)
    : selection_(uses_native(target) ? native_subset(selection) : selection),
      batched_selection_(selection_),
      // A native run costs no more than generating a candidate, so ranking would not pay there.
      candidates_(is_guided && uses_torch(target) ? kCandidates : 1),
      graph_cost_(target.backend_record().cost.graph_in_ops) {
  if (!uses_native(target)) {
    batched_selection_ = with_costly_features(selection_, 0);
    batched_selection_.subgraphs = target.backend_record().cost.batched_subgraphs;
  }
  // Hooks, graph breaks and the like reach no further Triton code, so Triton's slow interpreter
  // leaves them mostly to cheaper backends.
  if (target.is_interpreted()) {
    selection_ = with_costly_features(selection_, kInterpretedCostlyWeight);
    // Some features are cheap to compile but find only AOTAutograd's bugs, which are slow to
    // reduce in the interpreter.
    for (const Feature* feature : all_features()) {
      if (!feature->tests_no_kernels) continue;
      selection_.suggest(*feature, kInterpretedCostlyWeight);
      batched_selection_.suggest(*feature, 0);
    }
  }
  selection_.subgraphs = target.backend_record().cost.subgraphs;
  if (is_guided && target.is_inductor()) candidates_ = kInductorCandidates;
  selection_.for_triton = batched_selection_.for_triton = target.generates_triton();
  // A false assumption about the backward's autocast matters only to a backend that traces the
  // backward, and seeking one in Triton's interpreter would test nothing of Triton.
  if (is_guided && !uses_native(target) && target.backend_record().traces_backward &&
      !target.is_interpreted())
    sensitive_selection_ = with_false_assumptions(selection);
}

Program Proposer::fresh(Rng& rng) const {
  return best_of(rng.chance(0.7) ? SignalUse::kRankingByConstructs : SignalUse::kRankingByOps,
                 [&] { return generate(selection_, rng).program; });
}

Program Proposer::batched(Rng& rng) const {
  return best_of(SignalUse::kRankingByOps,
                 [&] { return generate(batched_selection_, rng).program; });
}

Program Proposer::variant(const Program& parent, const Program* donor, Rng& rng) const {
  return best_of(rng.pick({SignalUse::kRankingByConstructs, SignalUse::kRankingByOps}), [&] {
    std::optional<Program> child = donor != nullptr && rng.chance(0.5)
                                       ? splice(parent, *donor, selection_, rng)
                                       : mutate(parent, selection_, rng);
    return child ? *std::move(child) : generate(selection_, rng).program;
  });
}

std::optional<Program> Proposer::sensitive(Rng& rng) const {
  NativeEngine native(Device::kCpu);
  for (int i = 0; sensitive_selection_ && i < kSensitiveCandidates; ++i) {
    Program program = generate(*sensitive_selection_, rng).program;
    if (judge(native, program, {.device = selection_.device()}).diverges()) return program;
  }
  return std::nullopt;
}

void Proposer::note(const Program& program, bool diverged) {
  if (candidates_ == 1) return;
  for (const SignalUse ranking : {SignalUse::kRankingByOps, SignalUse::kRankingByConstructs}) {
    signal_counts_.add(signals_of(program, selection_.device(), ranking),
                       diverged ? kTimesCountedIfDiverged : 1);
  }
}

void Proposer::leave_false_assumptions() {
  selection_.suggest(kFalseAssumption, 0.15);
  sensitive_selection_.reset();
}

Program Proposer::best_of(SignalUse ranking, const std::function<Program()>& draw) const {
  if (candidates_ == 1) return draw();
  Program best;
  double best_score = -1;
  for (int i = 0; i < candidates_; ++i) {
    Program candidate = draw();
    const Signals signals = signals_of(candidate, selection_.device(), ranking);
    double score = signal_counts_.rarity(signals) / compile_cost(candidate, graph_cost_);
    // A program that differentiates under two autocasts has a false assumption even if that
    // feature is off. Such a candidate is penalised while false assumptions are unwanted.
    if (score > best_score && selection_.weight(kFalseAssumption) < 1 &&
        may_assume_falsely(candidate, selection_.device())) {
      score /= 2;
    }
    if (score > best_score) best = std::move(candidate);
    best_score = std::max(best_score, score);
  }
  return best;
}

}  // namespace gradiff
