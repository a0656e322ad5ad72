#include "triage/reduce/same_failure.h"

#include <algorithm>

#include "program/language/compilation.h"
#include "program/text/text.h"
#include "runtime/native/engine.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "triage/confirm/catalogue.h"
#include "triage/confirm/judge.h"
#include "triage/identify/program_terms.h"

namespace gradiff {
namespace {

bool is_silent(const Divergence& divergence) {
  return is_numeric(divergence.kind) || divergence.kind == DivergenceKind::kStructure;
}

int non_declaration_count(const Program& program) {
  int count = 0;
  for_each_statement(program, [&](const Statement& each) {
    count += each.op->form == Form::kDeclaration ? 0 : 1;
  });
  return count;
}

Program without_last_statement(Program program) {
  if (!program.main.empty()) program.main.pop_back();
  return program;
}

// Without `allow_unused`, a gradient that is wrongly None shows as an exception.
Program with_unused_inputs_allowed(Program program) {
  for_each_statement(program, [](Statement& each) {
    if (std::ranges::count(each.op->params, "allow_unused", &Param::name) > 0)
      each["allow_unused"] = true;
  });
  return program;
}

// Returns a variant of the program that shows what led to `divergence`. An exception may follow
// from any silent divergence, and anything may follow from a change to the global state.
std::optional<Program> earlier_form_of(const Program& program, const Divergence& divergence,
                                       Engine& engine, const Target& target) {
  const bool raises = divergence.kind == DivergenceKind::kException;
  for (const Program& variant :
       {without_last_statement(program), raises ? with_unused_inputs_allowed(program) : program}) {
    if (variant == program || !compilation_of(variant).calls_compiler) continue;
    const std::optional<Divergence> earlier = judge(engine, variant, target).divergence;
    if (earlier && (earlier->kind == DivergenceKind::kState || (raises && is_silent(*earlier))))
      return variant;
  }
  return std::nullopt;
}

}  // namespace

SameFailure::SameFailure(Engines& engines, const Diverging& original, Target target)
    : engines_(engines),
      original_(original),
      target_(std::move(target)),
      is_assumption_(original.cause_name() == kAssumptionCause),
      may_assume_falsely_(may_assume_falsely(original.program, target_.device)),
      native_predicts_(is_assumption_ && !uses_native(target_) &&
                       judge_natively(original.program).diverges()) {}

bool SameFailure::test(Engine& engine, const Program& candidate) {
  const bool false_assumption = may_assume_falsely(candidate, target_.device);
  if (!compilation_of(candidate).calls_compiler) return false;
  if (is_assumption_ ? !false_assumption : false_assumption && !may_assume_falsely_) return false;
  const Judgement predicted =
      native_predicts_ ? judge_natively(candidate) : Judgement{Verdict::kSkipped};
  if (predicted.agrees()) return false;

  engine.discard_compiled_code();
  const std::unique_ptr<Trial> trial = engine.prepare(candidate, target_);
  const Observations eager = trial->run(Side::kEager);
  if (rules_out_failure(eager)) return false;
  const Judgement judgement = judge(*trial, eager, trial->run(Side::kCompiled));
  if (!is_same_failure(original_.divergence(), judgement)) {
    const std::scoped_lock lock(mutex_);
    if (judgement.diverges() && is_silent(*judgement.divergence) && !false_assumption)
      other_failures_.push_back({candidate, judgement});
    return false;
  }
  const bool has_same_cause = predicted.diverges() || keeps_cause(engine, {candidate, judgement});
  const std::scoped_lock lock(mutex_);
  if (has_same_cause) passed_.emplace(hash64(print(candidate)), judgement);
  return has_same_cause;
}

// A reduction must not slip from one bug to another that has the same symptom.
bool SameFailure::keeps_cause(Engine& engine, const Diverging& candidate) {
  if (original_.cause)
    return find_cause(engines_, engine, candidate, target_).cause_name() == original_.cause_name();
  const std::optional<Cause> cause =
      recognise_cause(engines_, engine, candidate.program, candidate.judgement, target_);
  return !cause || may_have_cause(engine, cause->name);
}

// Whether the original lacks this cause only because the cure runs into something else, such as
// another bug, which hides whether it worked. The reducer would otherwise keep whatever does the
// hiding, and the case would be reported as new.
bool SameFailure::may_have_cause(Engine& engine, const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto [answer, is_first] = may_have_cause_.try_emplace(name, false);
  const KnownCause& known = engines_.known().named(name);
  if (is_first && !known.cure.empty() &&
      known.pattern.fits(original_.judgement, names_used(original_.program))) {
    const Judgement cured = judge_with_cure(engine, original_.program, target_, known.cure);
    answer->second = !is_same_failure(original_.divergence(), cured);
  }
  return answer->second;
}

const Judgement& SameFailure::judgement_of(const Program& program) const {
  const auto found = passed_.find(hash64(print(program)));
  return found == passed_.end() ? original_.judgement : found->second;
}

std::optional<Program> SameFailure::source_of(const Program& reduced, Engine& engine) const {
  if (original_.cause || original_.judgement.blames_custom_op()) return std::nullopt;
  const Divergence& divergence = original_.divergence();
  if (divergence.kind != DivergenceKind::kException && !is_silent(divergence)) return std::nullopt;
  std::optional<Program> earlier = earlier_form_of(reduced, divergence, engine, target_);
  if (earlier || !is_silent(divergence)) return earlier;
  const std::vector<std::string> whole = signature_terms(reduced);
  const Program* smallest = &reduced;
  for (const Diverging& other : other_failures_) {
    if (non_declaration_count(other.program) < non_declaration_count(*smallest) &&
        std::ranges::includes(whole, signature_terms(other.program)) &&
        !recognise_cause(engines_, engine, other.program, other.judgement, target_)) {
      smallest = &other.program;
    }
  }
  return smallest == &reduced ? std::nullopt : std::optional(*smallest);
}

Judgement SameFailure::judge_natively(const Program& program) const {
  NativeEngine native(Device::kCpu, stop_if_interrupted);
  return judge(native, program, {.device = target_.device});
}

bool SameFailure::rules_out_failure(const Observations& eager) const {
  const Divergence& divergence = original_.divergence();
  if (divergence.symptom.blames_custom_op()) return !eager.custom_op_fault;
  // An error can leave the global state changed whether or not eager raises it too.
  if (divergence.kind == DivergenceKind::kState) return false;
  if (eager.failure().has_value() != divergence.symptom.eager_fails) return true;
  return divergence.kind == DivergenceKind::kGradient &&
         std::ranges::none_of(eager.steps[0].tensors, [](const TensorObservation& tensor) {
           return tensor.role == Role::kGradient && tensor.array;
         });
}

}  // namespace gradiff
