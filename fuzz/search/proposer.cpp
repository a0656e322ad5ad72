#include "fuzz/search/proposer.h"

#include "fuzz/feedback/domains.h"
#include "fuzz/search/native_selection.h"
#include "generators/generate.h"
#include "generators/inductor/settings.h"
#include "generators/mutate.h"
#include "generators/rejected.h"
#include "program/constructs/compiler/compile.h"
#include "program/constructs/scopes/autocast.h"
#include "program/language/compilation.h"
#include "runtime/engine_pool.h"
#include "runtime/native/engine.h"
#include "support/containers.h"
#include "support/error.h"
#include "triage/confirm/judge.h"
#include "triage/explain/explain.h"

namespace gradiff {
namespace {

constexpr int kCandidates = 12;
// A batched program takes longer to generate, and its many ops make candidates differ less.
constexpr int kBatchedCandidates = 5;

constexpr int kSensitiveCandidates = 12;
constexpr double kCostlyWeight = 0.5;
constexpr double kRareCostlyWeight = 0.05;
// When a program diverges, its ops and constructs are counted as seen this many times. Similar
// programs, which would mostly repeat the same bug, then look familiar and are chosen less often.
constexpr int kTimesCountedIfDiverged = 4;

// Estimates the time to compile a program. The unit is the time to compile one op with static
// shapes, and `graph_cost` is the fixed cost of each graph in that unit.
double compile_cost(const Program& program, double graph_cost) {
  const Compilation asked = compilation_of(program);
  // `rounds` estimates how often the program is compiled: once for its first function call, and
  // half a time for each later call, because about half of those recompile.
  double rounds = 0.5;
  for_each_statement(program.main,
                     [&](const Statement& each) { rounds += each.has(Trait::kCall) ? 0.5 : 0; });
  return rounds *
         (graph_cost * asked.graphs + op_count(program) * (asked.has_dynamic_shapes ? 3 : 1) *
                                          (asked.has_compiled_autograd ? 4 : 1));
}

// Gives the costly features this `weight` in the generator, unless the user gave them one. They are
// the features, such as hooks, that slow a compile but mostly test Dynamo and AOTAutograd.
Selection with_costly_features(Selection selection, double weight) {
  for (const Feature* feature : all_features()) {
    if (feature->is_costly) selection.suggest(*feature, weight);
  }
  return selection;
}

// Features such as hooks and graph breaks exercise no more of Inductor, and cheaper backends test
// them, so they get `other_weight`. The features that change kernels are drawn more often.
void aim_at_kernels(Selection& selection, double other_weight) {
  selection.suggest(kFalseAssumption, 0.2 * other_weight);
  for (const Feature* feature : all_features()) {
    if (feature->is_costly || feature->tests_no_kernels) selection.suggest(*feature, other_weight);
  }
  for (const Feature* feature : {&kIntegerTensors, &kMixedDtypes, &kEdgeValues, &kLayout})
    selection.suggest(*feature, 1.8);
  selection.suggest(kAutocast, 0.4);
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

// Returns 1 for an ordinary program, and more for each of its costly features and major settings
// that the campaign has not yet exhausted.
double promise_of(const Generated& drawn, const Selection& selection) {
  std::vector<std::string> names = filter(drawn.choices, is_major_setting);
  for (const Feature* feature : drawn.features) {
    if (feature->is_costly) names.emplace_back(feature->name);
  }
  double sum = 1;
  for (const std::string& name : names) sum += std::max(0.0, selection.learnt_weight(name) - 1);
  return sum;
}

}  // namespace

Proposer::Proposer(const Selection& selection, const Target& target, bool is_guided,
                   const Repeats* repeats)
    : selection_(uses_native(target) ? native_subset(selection) : selection),
      batched_selection_(selection_),
      repeats_(is_guided ? repeats : nullptr),
      // Picking the best of several candidate programs pays only on PyTorch. On the native engines,
      // running a program costs no more than generating another.
      candidates_(is_guided && uses_torch(target) ? kCandidates : 1),
      graph_cost_(target.backend_record().cost.graph_in_ops) {
  if (!uses_native(target)) {
    batched_selection_ = with_costly_features(selection_, 0);
    batched_selection_.subgraphs = target.backend_record().cost.batched_subgraphs;
  }
  // The user is looking for faults in their own backend or ops, so features such as hooks,
  // which test Dynamo and AOTAutograd, are made rare.
  const bool is_for_users_code = target.is_third_party() || !selection_.custom_ops().empty();
  if (is_for_users_code) aim_at_kernels(selection_, kRareCostlyWeight);
  if (target.is_third_party()) aim_at_kernels(batched_selection_, 0);
  if (target.is_inductor()) {
    aim_at_kernels(selection_, target.is_interpreted() ? kRareCostlyWeight : kCostlyWeight);
    aim_at_kernels(batched_selection_, 0);
  }
  selection_.subgraphs = target.backend_record().cost.subgraphs;

  // Seek programs with a false autocast assumption only if the backend traces the backward pass,
  // since no other backend makes the assumption. Do not seek them for Inductor, where they would
  // test nothing that cheaper backends do not.
  if (is_guided && !uses_native(target) && target.backend_record().traces_backward &&
      !target.is_inductor() && !is_for_users_code && !selection.is_forward_only)
    sensitive_selection_ = with_false_assumptions(selection);
}

Generated Proposer::fresh(Rng& rng) const {
  return best_of(candidates_,
                 rng.chance(0.7) ? SignalUse::kRankingByConstructs : SignalUse::kRankingByOps, rng,
                 [&] { return generate(selection_, rng); });
}

Generated Proposer::batched(Rng& rng) const {
  return best_of(std::min(candidates_, kBatchedCandidates), SignalUse::kRankingByOps, rng,
                 [&] { return generate(batched_selection_, rng); });
}

Generated Proposer::variant(const Program& parent, const Program* donor, Rng& rng) const {
  return best_of(
      candidates_, rng.pick({SignalUse::kRankingByConstructs, SignalUse::kRankingByOps}), rng, [&] {
        std::optional<Program> child = donor != nullptr && rng.chance(0.5)
                                           ? splice(parent, *donor, selection_, rng)
                                           : mutate(parent, selection_, rng);
        return Generated{child ? *std::move(child) : generate(selection_, rng).program, {}};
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

std::vector<Program> Proposer::rejected(Rng& rng) const {
  // Eager accepts most of these programs, which then cost only a few milliseconds.
  constexpr int kTries = 12;
  std::vector<Program> programs;
  const bool is_wanted = rng.chance(kRejected.share * selection_.weight(kRejected));
  for (int i = 0; is_wanted && i < kTries; ++i) {
    if (auto program = generate_rejected(selection_, rng)) programs.push_back(*std::move(program));
  }
  return programs;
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

Generated Proposer::best_of(int candidates, SignalUse ranking, Rng& rng,
                            const std::function<Generated()>& draw) const {
  if (candidates == 1) return draw();
  Generated best;
  double best_score = -1;
  for (int i = 0; i < candidates; ++i) {
    Generated drawn = draw();
    const Program& candidate = drawn.program;
    // A program with large tensors has too few ops to win on novelty, so it gets its usual share by
    // being taken whenever it comes first.
    if (i == 0 && contains(drawn.features, &kLargeSizes)) return drawn;
    const Signals signals = signals_of(candidate, selection_.device(), ranking);
    double score = signal_counts_.rarity(signals) / compile_cost(candidate, graph_cost_);
    // Inductor compiles so few programs that compiled autograd or `cpp_wrapper` would otherwise
    // wait many minutes for its first try.
    if (selection_.for_inductor) score *= promise_of(drawn, selection_);
    // A program that runs one function's backward pass under two autocast states has a false
    // autocast assumption, even if the `false_assumption` feature did not add one. Halve such a
    // program's score while that feature is turned down or off.
    if (score > best_score && selection_.weight(kFalseAssumption) < 1 &&
        may_assume_falsely(candidate, selection_.device())) {
      score /= 2;
    }
    if (score > best_score && repeats_ != nullptr && !rng.chance(repeats_->acceptance(candidate)))
      score = 0;
    if (score > best_score) best = std::move(drawn);
    best_score = std::max(best_score, score);
  }
  return best;
}

}  // namespace gradiff
