#include "triage/investigate.h"

#include "program/edit.h"
#include "program/expectation.h"
#include "runtime/native/engine.h"
#include "runtime/torch/diagnosis.h"
#include "support/clock.h"
#include "support/containers.h"
#include "triage/issue_draft.h"
#include "triage/judge.h"
#include "triage/reducer.h"
#include "triage/repro.h"
#include "triage/signature.h"

namespace gradiff {
namespace {

// A NaN may become a wrong number on the way with the bug unchanged, and is the better evidence.
bool same_failure(const Divergence& original, const Judgement& judgement) {
  if (!judgement.diverges() || judgement.divergence->kind != original.kind) return false;
  return original.symptom.starts_with("NaN") || original.symptom == judgement.divergence->symptom;
}

bool compiles_something(const Program& program) {
  bool compiles = false;
  for_each_statement(program, [&](const Statement& each) {
    compiles = compiles || each.is("compile") || each.is("compiled_autograd") ||
               (each.is("backward") && each.flag("compiled"));
  });
  return compiles;
}

// It diverges on this release. Later ones are expected to as well, until one is seen to be fixed.
Block expectations_for(const Target& target, const std::string& cause,
                       const std::string& torch_version) {
  Statement expect =
      make("expect", {"diverge", Word{target.backend}, Word{std::string(name_of(target.device))}});
  if (!cause.empty()) expect["cause"] = Word{cause};
  if (std::vector<int> release = release_of(torch_version); uses_torch(target)) {
    release.resize(2);
    expect["since"] = Word{std::to_string(release[0]) + "." + std::to_string(release[1])};
  }
  return {expect, make("expect", {"any"})};
}

// Decides which candidates still show one failure, by the cheapest test that can tell.
class SameFailure {
 public:
  SameFailure(Rig& rig, const Diverging& original, const Target& target)
      : rig_(rig),
        original_(original),
        target_(target),
        is_assumption_(original.cause_name() == kAssumptionCause),
        may_assume_falsely_(may_assume_falsely(original.program, target.device)),
        native_predicts_(is_assumption_ && !uses_native(target) &&
                         natively(original.program).diverges()) {}

  bool test(Engine& engine, const Program& candidate) const {
    const bool false_assumption = may_assume_falsely(candidate, target_.device);
    if (!compiles_something(candidate)) return false;
    if (is_assumption_ ? !false_assumption : false_assumption && !may_assume_falsely_) return false;
    if (native_predicts_ && natively(candidate).agrees()) return false;

    engine.forget();
    const std::unique_ptr<Trial> trial = engine.prepare(candidate, target_);
    const Observations eager = trial->run(Side::kEager);
    if (is_hopeless(eager)) return false;
    const Judgement judgement = judge(*trial, eager, trial->run(Side::kCompiled));
    if (!same_failure(original_.divergence(), judgement)) return false;
    if (is_assumption_) return true;
    const std::optional<Cause> cause = recognise(rig_, engine, candidate, judgement, target_);
    return (cause ? cause->name : "") == original_.cause_name();
  }

 private:
  Judgement natively(const Program& program) const {
    NativeEngine native(Device::kCpu);
    return judge(native, program, {.device = target_.device});
  }

  bool is_hopeless(const Observations& eager) const {
    const Divergence& divergence = original_.divergence();
    if (eager.failure().has_value() != divergence.symptom.starts_with("only eager")) return true;
    return divergence.kind == DivergenceKind::kGradient &&
           std::ranges::none_of(eager.steps[0].tensors, [](const TensorObservation& tensor) {
             return tensor.role == Role::kGradient && tensor.array;
           });
  }

  Rig& rig_;
  const Diverging& original_;
  const Target& target_;
  bool is_assumption_;
  bool may_assume_falsely_;
  bool native_predicts_;
};

std::optional<Case> write_up(Rig& rig, Engine& engine, Program program, const Target& target,
                             const InvestigationOptions& options) {
  program.expectations.clear();
  if (options.renumber) {
    make_names_unique(program);
    renumber(program);
  }
  // Its lines are no longer those of the original file.
  for_each_statement(program, [](Statement& statement) { statement.location = {}; });
  Explanation explanation = explain(rig, engine, program, target);
  if (!explanation.judgement.diverges()) return std::nullopt;

  Systems& systems = rig.systems();
  const ReproOptions repro_options{systems.describe(), options.with_same};
  Case found;
  // A script can show only what is between PyTorch and itself.
  if (!uses_native(target)) {
    const std::string repro = write_repro(program, target, explanation, repro_options);
    const DivergenceKind kind = explanation.judgement.divergence->kind;
    const bool spoils_its_process = kind == DivergenceKind::kState ||
                                    kind == DivergenceKind::kCrash || kind == DivergenceKind::kHang;
    const bool has_parts = explanation.first_backend == "inductor" ||
                           explanation.first_backend == "aot_eager_decomp_partition";
    if (has_parts && !spoils_its_process && explanation.causes.empty()) {
      explanation.blame = bisect(*systems.torch(), repro, explanation.first_backend);
    }
    if (kind != DivergenceKind::kHang) found.graphs = compiler_logs(*systems.torch(), repro);
    found.repro = write_repro(program, target, explanation, repro_options);
    found.issue = draft_issue(program, target, explanation, *systems.torch());
  }
  found.finding = make_finding(program, target, explanation, systems.torch_version());
  if (const auto& figures = explanation.judgement.figures) found.samples = figures->samples;
  if (const auto baseline = rig.on_baseline(program, target))
    found.finding.note_baseline(*baseline);
  program.expectations =
      expectations_for(target, explanation.cause_name(), systems.torch_version());
  found.program = std::move(program);
  return found;
}

}  // namespace

Investigation investigate(Rig& rig, std::span<const std::unique_ptr<Engine>> engines,
                          const Program& program, const Target& target,
                          const InvestigationOptions& options) {
  Engine& engine = *engines[0];
  engine.restart();
  const Judgement first = judge(engine, program, target);
  if (!first.diverges()) return outcome::Flaky{first};
  const Diverging found = find_cause(rig, engine, {program, first}, target);

  // Most bugs show below Inductor too, where an attempt costs a tenth as much.
  Target cheapest = target;
  cheapest.backend =
      first_backend(target.backend, found.divergence().kind, [&](const std::string& backend) {
        cheapest.backend = backend;
        Judgement judgement = judge(engine, found.program, cheapest);
        return same_failure(found.divergence(), judgement) ? judgement : Judgement{};
      });

  const SameFailure same(rig, found, cheapest);
  const bool is_early = is_recognised_early(found.divergence(), found.cause_name());
  std::string duplicate;
  const Stopwatch watch;
  const Reduced reduced = reduce(
      found.program, target.device,
      map_to_vector(engines,
                    [&](const std::unique_ptr<Engine>& each) -> StillFails {
                      return [&](const Program& candidate) { return same.test(*each, candidate); };
                    }),
      [&](const Program& kept) {
        if (options.on_progress) options.on_progress(op_count(kept));
        const std::string id =
            signature_of(kept, target, found.divergence(), "", cheapest.backend).id(target.device);
        if (!is_early && options.is_known && options.is_known(id)) duplicate = id;
        return duplicate.empty();
      });
  const double seconds = watch.seconds();
  if (!duplicate.empty()) return outcome::Duplicate{duplicate};
  if (!reduced.complete && !is_early && !options.keeps_unfinished)
    return outcome::Unfinished{reduced.program};
  if (options.on_reduced) options.on_reduced();

  // The reduced case may have come to depend on what ran before it, or on the simpler backend.
  for (const auto& [source, where] : {std::pair{&reduced.program, &target},
                                      {&reduced.program, &cheapest},
                                      {&found.program, &target}}) {
    std::optional<Case> written = write_up(rig, engine, *source, *where, options);
    if (!written) continue;
    written->finding.reduced = reduced.complete && source != &found.program;
    written->finding.reduction_seconds = seconds;
    return *std::move(written);
  }
  return outcome::Flaky{
      {Verdict::kInconclusive, "it diverged once, but not again in a fresh process"}};
}

}  // namespace gradiff
