#include "fuzz/proposer.h"

#include "fuzz/core_selection.h"
#include "generators/generate.h"
#include "generators/mutate.h"
#include "runtime/native/engine.h"
#include "runtime/systems.h"
#include "support/error.h"
#include "triage/explain.h"
#include "triage/judge.h"

namespace gradiff {
namespace {

constexpr int kCandidates = 4;
constexpr int kSensitiveCandidates = 12;
constexpr int kInductorStrands = 3;
// A compile's fixed cost, in ops.
constexpr double kFixedCost = 8;

std::optional<Selection> with_false_assumptions(const Selection& selection) {
  if (selection.weight(Feature::kFalseAssumption) == 0 || selection.weight(Feature::kAutocast) == 0)
    return std::nullopt;
  try {
    Selection core = within_core(selection);
    core.select_features("false_assumption=100");
    return core;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

Proposer::Proposer(const Selection& selection, const Target& target, const Feedback& feedback,
                   bool is_guided)
    : selection_(uses_native(target) ? within_core(selection) : selection),
      feedback_(feedback),
      // Natively, a run costs no more than a draw.
      candidates_(is_guided && uses_torch(target) ? kCandidates : 1) {
  if (target.backend == "inductor") selection_.strands = kInductorStrands;
  // Dynamo alone traces no backward.
  if (is_guided && !uses_native(target) && target.backend != "eager")
    sensitive_selection_ = with_false_assumptions(selection);
}

Program Proposer::fresh(Rng& rng) const {
  return best_of([&] { return generate(selection_, rng).program; });
}

Program Proposer::variant(const Program& parent, const Program* donor, Rng& rng) const {
  return best_of([&] {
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

Program Proposer::best_of(const std::function<Program()>& draw) const {
  if (candidates_ == 1) return draw();
  Program best;
  double best_score = -1;
  for (int i = 0; i < candidates_; ++i) {
    Program candidate = draw();
    const auto novelty =
        static_cast<double>(feedback_.novelty(features_of(candidate, selection_.device())));
    const double score = novelty / (kFixedCost + op_count(candidate));
    if (score > best_score) best = std::move(candidate);
    best_score = std::max(best_score, score);
  }
  return best;
}

}  // namespace gradiff
