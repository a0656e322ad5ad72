#include "triage/report/write_up.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "program/target/expectation.h"
#include "runtime/torch/compiler_logs.h"
#include "support/containers.h"
#include "triage/confirm/catalogue.h"
#include "triage/explain/blame.h"
#include "triage/identify/conditions.h"
#include "triage/identify/signature.h"
#include "triage/report/issue_draft.h"
#include "triage/report/repro.h"
#include "triage/report/title.h"
#include "triage/report/wording.h"

namespace gradiff {
namespace {

// Returns the `expect` lines for a finding's case.prog. `gradiff replay` then expects a divergence
// from this PyTorch release on, and agreement from any release that is later marked as fixed. It
// accepts any verdict on earlier releases, other backends and other devices.
Block expectations_for(const Target& target, const std::string& cause,
                       const std::string& torch_version) {
  Statement expect =
      make("expect", {"diverge", Word{target.backend}, Word{std::string(name_of(target.device))}});
  if (!cause.empty()) expect["cause"] = Word{cause};
  if (std::vector<int> release = release_of(torch_version); uses_torch(target)) {
    release.resize(2);
    expect["since"] = Word{std::to_string(release[0]) + "." + std::to_string(release[1])};
  }
  return with_regression_guard({expect, make("expect", {"any"})});
}

Harm harm_of(const Program& program, const Target& target, const Explanation& explanation) {
  if (!explanation.causes.empty() && explanation.causes[0].status == "documented")
    return Harm::kDocumented;
  const std::optional<Figures>& figures = explanation.judgement.figures;
  if (std::ranges::any_of(conditions_of(program), &Condition::is_corner_case) ||
      (figures && !std::isfinite(figures->eager)))
    return Harm::kCornerCase;
  const Harm harm = harm_of_kind(finding_kind(explanation.judgement.divergence.value()));
  const bool has_settings = uses(program, Trait::kSetting) || !target.settings.empty();
  return harm == Harm::kWrongNumber && has_settings ? Harm::kWrongNumberWithSettings : harm;
}

std::string stage_of(const Explanation& explanation) {
  if (explanation.judgement.blames_custom_op()) return "custom_op";
  return std::string(backend_named(explanation.first_backend).stage_key);
}

bool blames_users_code(const Explanation& explanation) {
  return explanation.judgement.blames_custom_op() ||
         backend_named(explanation.first_backend).is_third_party;
}

}  // namespace

Case write_up(Engines& engines, Engine& engine, Explained explained, bool with_same) {
  EnginePool& pool = engines.pool();
  auto& [program, target, explanation] = explained;
  std::string graphs;
  if (!uses_native(target) && !explanation.judgement.blames_custom_op()) {
    Target simplest = target;
    simplest.backend = explanation.first_backend;
    const Diverging reduced{program, explanation.judgement};
    explanation.blame = find_blame(engine, reduced, simplest);
    if (explanation.causes.empty()) {
      if (auto cause =
              match_catalogue_by_blame(engines, engine, reduced, simplest, explanation.blame))
        explanation.causes.push_back(*std::move(cause));
    }
    if (explanation.judgement.divergence.value().kind != DivergenceKind::kHang) {
      graphs = compiler_logs(
          *pool.torch(), write_repro(program, target, explanation, {pool.describe(), with_same}),
          with_quick_build(target).quick_build);
    }
  }
  const auto baseline = engines.on_baseline(program, target, explanation.judgement);
  Case found = write_up_without_running(pool, std::move(explained), with_same);
  found.graphs = std::move(graphs);
  if (baseline) found.finding.note_baseline(*baseline);
  return found;
}

Case write_up_without_running(EnginePool& pool, Explained explained, bool with_same) {
  auto [program, target, explanation] = std::move(explained);
  Case found;
  // A repro imports only PyTorch, so it cannot show a divergence that involves a native engine.
  if (!uses_native(target)) {
    found.repro = write_repro(program, target, explanation, {pool.describe(), with_same});
    if (!blames_users_code(explanation))
      found.issue = draft_issue(program, target, explanation, *pool.torch());
  }
  found.finding = make_finding(program, target, explanation, pool.torch_version());
  if (pool.torch() != nullptr) found.finding.python = pool.torch()->info().executable;
  found.id_without_cause = signature_of(program, target, explanation.judgement.divergence.value(),
                                        "", explanation.first_backend)
                               .id(target.device);
  if (const auto& figures = explanation.judgement.figures) found.samples = figures->samples;
  program.expectations = expectations_for(target, explanation.cause_name(), pool.torch_version());
  found.program = std::move(program);
  return found;
}

Finding make_finding(const Program& program, const Target& target, const Explanation& explanation,
                     const std::string& torch_version) {
  const Judgement& judgement = explanation.judgement;
  const Divergence& divergence = judgement.divergence.value();
  const Signature signature = signature_of(program, target, divergence, explanation.cause_name(),
                                           explanation.first_backend);
  Finding finding{
      .id = signature.id(target.device),
      .title = title_of(program, target, explanation),
      .kind = std::string(finding_kind(divergence)),
      .symptom = name_of(divergence.symptom),
      .backend = target.backend,
      .first_backend = explanation.first_backend,
      .stage = stage_of(explanation),
      .device = std::string(name_of(target.device)),
      .torch = torch_version,
      .causes = map_to_vector(explanation.causes, [](const Cause& cause) { return cause.name; }),
      .link = explanation.causes.empty() ? "" : explanation.causes[0].link,
      .seen_in =
          explanation.causes.empty() ? std::vector<std::string>{} : explanation.causes[0].seen_in,
      .harm = harm_of(program, target, explanation),
      .op_count = op_count(program),
      .explanation = in_words(explanation),
      .blame = explanation.blame.empty() ? "" : explanation.blame[0],
      .error = divergence.error,
      .tensor = divergence.label,
      .signature_version = kSignatureVersion,
      .signature = signature.text,
      .mode = target.mode,
      .settings = target.settings,
      .reference = target.reference,
      .imports = map_to_vector(target.imports, [](const Import& each) { return each.argument; })};
  for (const VersionVerdict& other : explanation.versions)
    finding.versions[other.torch] = name_of(other.verdict);
  return finding;
}

}  // namespace gradiff
