#include "triage/confirm/catalogue.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "program/check/checker.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "triage/confirm/judge.h"
#include "triage/identify/compiler_parts.h"
#include "triage/identify/conditions.h"
#include "triage/identify/program_terms.h"
#include "triage/identify/signature.h"

namespace gradiff {
namespace {

// A pattern without a message does not match a program that has more than this many ops and
// constructs which the entry knows nothing of. A cure that works allows more, but not so many that
// a large program could match by accident.
constexpr int kMostUnexplainedTerms = 2;
constexpr int kMostUnexplainedTermsIfCured = 6;

// A bug that needs something in the right column also shows with what is in the left one.
constexpr auto kEquivalents = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"transpose", "transposed_inputs"},
    {"permute", "transposed_inputs"},
    {"movedim", "transposed_inputs"},
    {"t", "transposed_inputs"},
    {"mT", "transposed_inputs"},
    {"channels_last", "channels_last_inputs"},
    {"expand", "expanded_inputs"},
    {"inputs", "grad"},
});

// Lists everything that an entry's `uses` may ask of a program.
std::vector<std::string> names_for_catalogue(const Program& program, const Target& target) {
  std::vector<std::string> names = names_used(program);
  append(names, signature_terms(program));
  std::set<std::string> seen;
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.op->form == Form::kTensorOp) names.push_back(statement.op->group);
    // OpInfo's `torch.nn.functional.avg_pool1d` is the same op as the declared `avg_pool1d`.
    const std::string& name = op_name(statement);
    names.push_back(name.substr(name.rfind('.') + 1));
    if (!seen.insert(name).second) names.push_back(name + " twice");
  });
  for (const Condition& condition : conditions_of(program)) names.push_back(condition.name);
  if (has_chained_results(program)) names.emplace_back("chained_results");
  if (asks_gradient_of_result(program)) names.emplace_back("gradient_of_result");
  if (has_unused_op(program)) names.emplace_back(kUnusedOp);
  for (const Setting& setting : target.settings) names.push_back(setting.name);
  for (const auto& [used, equivalent] : kEquivalents) {
    if (contains(names, std::string(used))) names.emplace_back(equivalent);
  }
  return names;
}

int count_unexplained_terms(const KnownCause& known, const CausePattern& pattern,
                            const Diverging& found) {
  std::vector<std::string> explained;
  for (const Repro& repro : known.repros) append(explained, signature_terms(parse(repro.text)));
  for_each_statement(found.program, [&](const Statement& statement) {
    if (statement.op->form == Form::kTensorOp && pattern.mentions(statement.op->group))
      explained.push_back(op_name(statement));
  });
  const bool with_ops = !found.divergence().symptom.is_bookkeeping();
  return static_cast<int>(
      std::ranges::count_if(signature_terms(found.program, with_ops), [&](const std::string& term) {
        return !contains(explained, term) && !pattern.mentions(term);
      }));
}

// Where a cure will confirm the match, a form also covers what may follow from its symptom. A
// result that is wrongly the argument itself also requires grad if that does. And if the inputs
// invite a NaN or an infinity, a later op can turn that into a wrong finite number.
CausePattern pattern_to_fit(const CauseForm& form, const std::vector<std::string>& names) {
  CausePattern pattern = form.pattern;
  if (form.cure.empty()) return pattern;
  const auto widen = [&](Symptom::Type from, Symptom::Type to) {
    for (const bool in_gradient : {false, true}) {
      if (contains(pattern.symptoms, name_of(Symptom{from, in_gradient})))
        pattern.symptoms.emplace_back(name_of(Symptom{to, in_gradient}));
    }
  };
  widen(Symptom::Type::kGainsAlias, Symptom::Type::kGainsRequiresGrad);
  if (contains(names, "nonfinite_inputs") || contains(names, "extreme_inputs"))
    widen(Symptom::Type::kNonFinite, Symptom::Type::kWrongValues);
  return pattern;
}

bool fits_form(const KnownCause& known, const CauseForm& form, const Diverging& found,
               const std::vector<std::string>& names) {
  if (!contains(form.pattern.kinds, finding_kind(found.divergence())) ||
      !pattern_to_fit(form, names).fits(found.judgement, names))
    return false;
  // An exception has one origin, however large the program is, and its message or cure points
  // there.
  const bool raises = found.divergence().kind == DivergenceKind::kException;
  if (!form.pattern.messages.empty() || (raises && !form.cure.empty())) return true;
  return count_unexplained_terms(known, form.pattern, found) <=
         (form.cure.empty() ? kMostUnexplainedTerms : kMostUnexplainedTermsIfCured);
}

bool is_cured_by(Engine& engine, const Cure& cure, const Diverging& found, const Target& target) {
  const Judgement after = judge_with_cure(engine, found.program, target, cure);
  // A reduced program has one bug, so only an exception can have hidden another.
  if (after.diverges() && found.divergence().kind != DivergenceKind::kException) return false;
  return KnownCause::is_cured(found.judgement, after);
}

std::vector<CauseForm> forms_of(const KnownCause& known) {
  std::vector<CauseForm> forms{{known.pattern, known.cure}};
  append(forms, known.other_forms);
  return forms;
}

bool any_repro_diverges(Engines& engines, const KnownCause& known, const Target& target) {
  return std::ranges::any_of(
      known.repros, [&](const Repro& repro) { return engines.repro_diverges(repro, target); });
}

// Whether the entry's repro shows on this backend. An entry that has no cure, and not both a
// message and ops, would match too easily, so its repro must also agree on the next simpler
// backend.
bool shows_at_same_stage(Engines& engines, const KnownCause& known, const Target& simplest) {
  if (!any_repro_diverges(engines, known, {simplest.backend, simplest.device})) return false;
  const Backend* simpler = simplest.backend_record().simpler;
  const bool is_specific = !known.pattern.messages.empty() && !known.pattern.uses.empty();
  if (!known.cure.empty() || is_specific || simpler == nullptr) return true;
  return !std::ranges::all_of(known.repros, [&](const Repro& repro) {
    return engines.repro_diverges(repro, {std::string(simpler->name), simplest.device});
  });
}

// Returns the cause of the most specific entry that passes `matches` and shows at the same stage.
std::optional<Cause> first_match(Engines& engines, const Target& simplest,
                                 const std::function<bool(const KnownCause&)>& matches) {
  if (uses_native(simplest) || simplest.is_third_party()) return std::nullopt;
  std::vector<const KnownCause*> entries;
  for (const KnownCause& known : engines.known().all()) {
    if (!known.priority && known.applies_to(engines.pool().torch_version()))
      entries.push_back(&known);
  }
  std::ranges::stable_sort(entries, std::greater(), [](const KnownCause* known) {
    return std::pair(!known->cure.empty(), known->pattern.uses.size());
  });
  for (const KnownCause* known : entries) {
    if (matches(*known) && shows_at_same_stage(engines, *known, simplest))
      return known->with_tried_cure();
  }
  return std::nullopt;
}

}  // namespace

bool is_still_there(Engines& engines, const KnownCause& known, const Target& target) {
  const Backend& own = backend_named(known.backend);
  // The native engines imitate some of PyTorch's bugs, whichever PyTorch is installed.
  if (known.repros.empty() || (uses_native(target) && !own.is_native)) return true;
  if (own.is_native)
    return any_repro_diverges(engines, known, {known.backend, target.device, "", {}, "torch"});
  // A backend beyond the one under test may not work on this machine.
  const bool is_simpler = contains(simpler_backends(target.backend_record()), &own);
  const bool is_usable = is_simpler || !own.is_inductor;
  return any_repro_diverges(engines, known,
                            {is_usable ? known.backend : target.backend, target.device});
}

Judgement judge_with_cure(Engine& engine, const Program& program, Target target, const Cure& cure) {
  append(target.settings, cure.settings);
  const Program changed = cure.applied_to(program);
  if (!passes(changed, target.device, Strictness::kLenient)) return {Verdict::kSkipped};
  Judgement after = judge(engine, changed, without_parts(std::move(target), cure.skipped_parts));
  // In a program without ops, a dropped option may have been all that there was to compile.
  if (after.verdict == Verdict::kNotCompiled && changed != program && op_count(changed) == 0)
    after.verdict = Verdict::kAgree;
  return after;
}

bool fits_and_is_cured(Engine& engine, const KnownCause& known, const Diverging& found,
                       const Target& target) {
  const std::vector<std::string> names = names_for_catalogue(found.program, target);
  return std::ranges::any_of(forms_of(known), [&](const CauseForm& form) {
    return fits_form(known, form, found, names) &&
           (form.cure.empty() || is_cured_by(engine, form.cure, found, target));
  });
}

std::optional<Cause> match_catalogue(Engines& engines, Engine& engine, const Diverging& reduced,
                                     const Target& simplest) {
  return first_match(engines, simplest, [&](const KnownCause& known) {
    return fits_and_is_cured(engine, known, reduced, simplest);
  });
}

std::optional<Cause> match_catalogue_by_blame(Engines& engines, Engine& engine,
                                              const Diverging& reduced, const Target& simplest,
                                              const std::vector<std::string>& blame) {
  const std::vector<std::string> own_names = names_for_catalogue(reduced.program, simplest);
  std::vector<std::string> names = own_names;
  for (const std::string& part : blame) append_unique(names, op_of_part(part));
  std::erase(names, "");
  return first_match(engines, simplest, [&](const KnownCause& known) {
    return std::ranges::any_of(forms_of(known), [&](const CauseForm& form) {
      return !form.cure.empty() && fits_form(known, form, reduced, names) &&
             !fits_form(known, form, reduced, own_names) &&
             is_cured_by(engine, form.cure, reduced, simplest);
    });
  });
}

}  // namespace gradiff
