#include "triage/identify/known_cause.h"

#include <fnmatch.h>

#include <algorithm>

#include "program/ir/edit.h"
#include "program/target/expectation.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/identify/frozen_key.h"
#include "triage/identify/program_terms.h"
#include "triage/identify/signature.h"

namespace gradiff {
namespace {

// Whether a known cause's `message` pattern occurs in the verdict's reason or in the symptom's
// `frozen_key` text. The key is searched too because users' existing files match its words, such as
// "wrong gradient".
bool matches_message(const Judgement& judgement, const std::string& message) {
  const std::string text =
      judgement.reason + "\n" + frozen_key(judgement.divergence.value().symptom);
  return text.find(message) != std::string::npos;
}

bool stands_for(const std::string& alternatives, const std::string& name) {
  return std::ranges::any_of(split(alternatives, '|'), [&](const std::string& alternative) {
    return ::fnmatch(alternative.c_str(), name.c_str(), 0) == 0;
  });
}

// Whether a known cause's workaround removed the divergence `before`, although the program now
// shows `after`. That is so if `after` has another symptom of the same kind, or has another symptom
// where `before` was an exception, which can hide anything. Any other new divergence is blamed on
// the workaround.
bool is_a_further_failure(const Divergence& after, const Divergence& before) {
  return after.symptom != before.symptom &&
         (after.kind == before.kind || before.kind == DivergenceKind::kException);
}

// Makes `function` also return `name`, and gives that result a new name at each call.
void add_result(Program& program, Function& function, const Name& name, NameSource& names) {
  function.returns.push_back(name);
  for_each_statement(program, [&](Statement& call) {
    if (!call.has(Trait::kCall) || call["function"].name() != function.name) return;
    while (call.results.size() < function.returns.size()) call.results.push_back(names.next("t"));
  });
}

// Makes each function return what it computes and does not use, so that no op can be dropped. A
// function comes after those that it calls, so their new results are passed on in turn.
void return_unused_results(Program& program) {
  make_names_unique(program);
  NameSource names(program);
  for (Function& function : program.functions) {
    if (!is_only_called(program, function)) continue;
    std::vector<Name> results;
    for_each_statement(function.body, [&](const Statement& each) {
      if (is_pure_op(each) || each.has(Trait::kCall)) append(results, each.results);
    });
    for (const Name& result : results) {
      if (!is_used(program, result)) add_result(program, function, result, names);
    }
  }
}

}  // namespace

Program Cure::applied_to(Program program) const {
  if (contains(dropped_options, std::string(kUnusedOp))) return_unused_results(program);
  for_each_statement(program, [&](Statement& statement) {
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Param& param = statement.op->params[i];
      if (param.default_value && contains(dropped_options, param.name))
        statement.args[i] = *param.default_value;
    }
  });
  return program;
}

bool CausePattern::fits(const Judgement& judgement, const std::vector<std::string>& used) const {
  const Divergence& divergence = judgement.divergence.value();
  const auto is_said = [&](const std::string& message) {
    return matches_message(judgement, message);
  };
  const auto is_used = [&](const std::string& alternatives) {
    return std::ranges::any_of(
        used, [&](const std::string& name) { return stands_for(alternatives, name); });
  };
  return !empty() &&
         (kinds.empty() || contains(kinds, name_of(divergence.kind)) ||
          contains(kinds, finding_kind(divergence))) &&
         (symptoms.empty() || contains(symptoms, name_of(divergence.symptom))) &&
         (messages.empty() || std::ranges::any_of(messages, is_said)) &&
         std::ranges::all_of(uses, is_used);
}

bool CausePattern::mentions(const std::string& name) const {
  return std::ranges::any_of(uses, [&](const std::string& each) { return stands_for(each, name); });
}

bool KnownCause::applies_to(const std::string& torch_version) const {
  const std::vector<int> release = release_of(torch_version);
  return release >= since && (before.empty() || release < before);
}

bool KnownCause::is_cured(const Judgement& before, const Judgement& after) {
  const Divergence& divergence = before.divergence.value();
  if (after.diverges()) return is_a_further_failure(after.divergence.value(), divergence);
  // Where only eager raised an error, both runs raise one once the cause is gone.
  return after.agrees_after(before) ||
         (divergence.symptom.eager_fails && after.verdict == Verdict::kInvalid);
}

Cause KnownCause::with_tried_cure() const {
  Cause tried = cause;
  const auto statement = [](const Setting& each) { return each.name + " = " + each.value; };
  std::vector<std::string> steps;
  if (!cure.settings.empty())
    steps.push_back("set " + join(map_to_vector(cure.settings, statement), " and "));
  for (const std::string& option : cure.dropped_options)
    steps.push_back("drop the option " + option);
  if (steps.empty()) return tried;
  if (tried.remedy.empty() || !cure.settings.empty()) tried.remedy = join(steps, ", and ");
  tried.remedy_was_tried = true;
  return tried;
}

}  // namespace gradiff
