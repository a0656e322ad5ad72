#include "triage/report/title.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <stdexcept>
#include <vector>

#include "support/containers.h"
#include "support/text.h"
#include "triage/identify/compiler_parts.h"
#include "triage/identify/conditions.h"
#include "triage/identify/program_terms.h"
#include "triage/identify/signature.h"

namespace gradiff {
namespace {

using Phrases = std::vector<std::string>;

// A title is read in a table, so it names only this many ops, and counts the others.
constexpr size_t kMostOpsNamed = 3;
// A program with more constructs and conditions than this is not reduced far enough to tell which
// of them matter, so its title names none.
constexpr size_t kMostConditionsNamed = 8;
// An exception's first sentence goes into the title if it has at most this many characters.
constexpr size_t kLongestSentence = 160;

bool is_named_as_op(const Op& op) { return op.form == Form::kTensorOp || op.has(Trait::kComputes); }

// Formats an op or construct for a title. A single word, such as "unfold", is put in backticks, and
// a phrase, such as "a second call", is left as it is.
std::string shown_term(const std::string& term) {
  return contains(term, ' ') ? term : "`" + term + "`";
}

// Returns a phrase such as " of a, b and c", or an empty string if there are no items.
std::string term_phrase(std::string_view preposition, Phrases items) {
  if (items.empty()) return "";
  const std::string last = items.back();
  items.pop_back();
  return fmt::format(" {} {}", preposition, items.empty() ? last : join(items) + " and " + last);
}

// Returns an op's name with the flags and words that the statement chose, as in
// `avg_pool1d(ceil_mode=True)`. Numbers such as a dim say little, and are left out.
std::string shown_op(const Statement& statement, bool with_options) {
  std::string name = replace_all(op_name(statement), "torch.nn.functional.", "");
  for (const char* prefix : {"torch.Tensor.", "torch.ops.", "torch."})
    name = replace_all(name, prefix, "");
  Phrases options;
  for (size_t i = 0; with_options && !statement.has(Trait::kOpaque) && i < statement.args.size();
       ++i) {
    const Param& param = statement.op->params[i];
    const Value& value = statement.args[i];
    if (!param.default_value || statement.has_default(i)) continue;
    if (value.is<bool>()) options.push_back(param.name + (value == true ? "=True" : "=False"));
    if (value.is<Word>()) options.push_back(param.name + "=" + value.word());
  }
  return fmt::format("`{}{}`", name, options.empty() ? "" : "(" + join(options) + ")");
}

// Lists the ops that matter, in the program's order. The reducer puts plain ops such as `mul` where
// any op would do, so those are named only if they write, or if there are no others.
Phrases ops_to_name(const Program& program, const Explanation& explanation) {
  const Symptom& symptom = explanation.judgement.divergence.value().symptom;
  std::vector<const Statement*> all;
  for_each_statement(program, [&](const Statement& each) {
    if (is_named_as_op(*each.op)) all.push_back(&each);
  });
  std::vector<const Statement*> named = filter(all, [](const Statement* each) {
    return !is_plain(*each->op) || each->has(Trait::kInPlace);
  });
  const bool has_constructs = !signature_terms(program, /*with_ops=*/false).empty();
  if (named.empty() && !has_constructs && !symptom.is_bookkeeping()) named = all;
  if (named.size() > kMostOpsNamed) {
    // Not all can be named, so an op that the blame mentions goes first, and views go last.
    const std::string blame = explanation.blame.empty() ? "" : explanation.blame[0];
    std::ranges::stable_sort(named, {}, [&](const Statement* each) {
      const std::string name = split(op_name(*each), '.').back();
      return std::pair(blame.find("." + name) == std::string::npos,
                       each->has(Trait::kView) || each->has(Trait::kMaybeView));
    });
  }
  Phrases ops;
  for (const Statement* each : named) append_unique(ops, shown_op(*each, named.size() <= 2));
  if (ops.size() > kMostOpsNamed) {
    const size_t others = ops.size() - (kMostOpsNamed - 1);
    ops.resize(kMostOpsNamed - 1);
    ops.push_back(counted(others, "other op"));
  }
  return ops;
}

// Returns a phrase such as " with a second call under `no_grad` in bfloat16".
std::string under_which_conditions(const Program& program) {
  Phrases scopes, constructs;
  for_each_statement(program, [&](const Statement& statement) {
    const Op& op = *statement.op;
    if (is_named_as_op(op)) return;
    const Phrases terms =
        op.signature_terms ? op.signature_terms(statement, program) : Phrases{op.name};
    for (const std::string& term : terms) {
      append_unique(op.form == Form::kScope ? scopes : constructs,
                    op.title_phrase.empty() ? shown_term(term) : op.title_phrase);
    }
  });
  const std::vector<Condition> conditions = conditions_of(program);
  if (constructs.size() + scopes.size() + conditions.size() > kMostConditionsNamed) return "";
  std::string text = term_phrase("with", constructs) + term_phrase("under", scopes);
  bool follows_for = false;
  for (const Condition& condition : conditions) {
    const bool is_for = condition.phrase.starts_with("for ");
    text += is_for && follows_for ? " and" + condition.phrase.substr(3) : " " + condition.phrase;
    follows_for = is_for;
  }
  return text;
}

std::string what_is_wrong(const Symptom& symptom, const Phrases& ops) {
  using enum Symptom::Type;
  const std::string tensor = (symptom.in_gradient ? "gradient" : "result") + term_phrase("of", ops);
  const std::string a_tensor = (ops.empty() ? "a " : "the ") + tensor;
  const std::string in_ops = term_phrase("in", ops);
  switch (symptom.type) {
    case kWrongValues:
      return "Wrong " + tensor;
    case kNonFinite:
      return "NaN or infinity differs in " + a_tensor;
    case kNoneForTensor:
      return "None instead of " + a_tensor;
    case kZerosForNone:
      return "Zeros instead of None for " + a_tensor;
    case kZerosAndNansForNone:
      return "Zeros and NaNs instead of None for " + a_tensor;
    case kTensorForNone:
      return "A tensor instead of None for " + a_tensor;
    case kPythonValueForNone:
      return "The value " + symptom.detail + " instead of None for " + a_tensor;
    case kOtherPythonType:
      return "Wrong Python type for " + a_tensor;
    case kOtherDType:
      return "Wrong dtype for " + a_tensor;
    case kOtherShape:
      return "Wrong shape for " + a_tensor;
    case kLosesRequiresGrad:
      return "Missing `requires_grad` on " + a_tensor;
    case kGainsRequiresGrad:
      return "Unexpected `requires_grad` on " + a_tensor;
    case kLosesAlias:
      return "Lost aliasing in " + a_tensor;
    case kGainsAlias:
      return "Unexpected aliasing in " + a_tensor;
    case kMissingTensor:
      return "Missing " + tensor;
    case kExtraTensor:
      return "Unexpected new or written tensor" + in_ops;
    case kWrongPythonState:
      return "Wrong Python state" + in_ops;
    case kExtraPythonState:
      return "Unexpected change of Python state";
    case kGlobalStateChanged:
      return "Wrong " + symptom.detail + " left behind" + term_phrase("by", ops);
    case kException:
      return symptom.detail.substr(0, symptom.detail.find_first_of(": ")) + in_ops;
    case kCrash:
      return "Crash (" + symptom.detail + ")" + in_ops;
    case kHang:
      return "Hang" + in_ops;
    case kOutOfMemory:
      return "Out of memory" + in_ops;
    case kOwnCheckFails:
      return "Failed check in the script";
    case kUndeclaredWrite:
      return "Undeclared write in " + shown_term(symptom.detail);
    case kUndeclaredAlias:
      return "Undeclared alias in " + shown_term(symptom.detail);
    case kWrongFakeKernel:
      return "Wrong fake kernel of " + shown_term(symptom.detail);
    case kWrongBackward:
      return "Wrong backward of " + shown_term(symptom.detail);
  }
  throw std::logic_error("a type of symptom has no title");
}

// For a NaN or an infinity that only one run has, says which run that is.
std::string what_is_wrong(const Judgement& judgement, const Phrases& ops) {
  const Symptom& symptom = judgement.divergence.value().symptom;
  if (symptom.eager_fails) return "Missing error" + term_phrase("in", ops);
  if (!symptom.is_non_finite() || !judgement.figures) return what_is_wrong(symptom, ops);
  const auto described = [](double number) {
    return std::isnan(number) ? "NaN" : std::isinf(number) ? "infinite" : "finite";
  };
  const std::string eager = described(judgement.figures->eager);
  const std::string compiled = described(judgement.figures->compiled);
  if (eager == compiled) return what_is_wrong(symptom, ops);
  return fmt::format("{}{} is {} instead of {}", symptom.in_gradient ? "Gradient" : "Result",
                     term_phrase("of", ops), compiled, eager);
}

// Returns the part of a title that goes in parentheses: the compiler stage and the part of it that
// is to blame and, if `--reference` was given, the eager engine that it was compared with.
std::string where_it_is_wrong(const Target& target, const Explanation& explanation) {
  const Backend& backend = backend_named(explanation.first_backend);
  // gradiff does not know the stages of a third party's backend, so the title gives that backend's
  // name.
  std::string place = backend.name.empty() ? "backend " + explanation.first_backend
                                           : std::string(backend.short_stage);
  if (!explanation.blame.empty()) {
    const std::string& part = explanation.blame[0];
    const bool repeats_stage =
        !backend.is_inductor && kind_of_part(part) == PartKind::kDecomposition;
    place = (repeats_stage ? "" : place + ", ") + part_in_words(part);
  }
  if (backend.is_native) place = "native engines";
  if (target.has_torch_reference()) place += ", against eager PyTorch";
  if (target.has_native_reference()) place += ", against the native eager engine";
  return place;
}

// Returns what a title adds for an exception: its first sentence or clause if that is short, and
// otherwise the function that raised it. The finding keeps the whole message.
std::string about_error(const RaisedError& error) {
  const Phrases lines =
      filter(split(error.message, '\n'), [](const std::string& line) { return !line.empty(); });
  // An object's address differs in each run, and PyTorch sometimes omits the space before a hint.
  static const std::regex needless(R"( at 0x[0-9a-f]+|\.( |Hint).*)");
  const std::string start =
      lines.empty() ? "" : printable(lines[0].substr(0, 4 * kLongestSentence));
  std::string sentence = std::regex_replace(start, needless, "");
  if (sentence.size() > kLongestSentence) sentence = sentence.substr(0, sentence.find(": "));
  sentence.erase(sentence.find_last_not_of(" .:,") + 1);
  if (!sentence.empty() && sentence.size() <= kLongestSentence) return ": " + sentence;
  const bool is_programs_own = error.function.empty() || error.function.starts_with('<');
  return is_programs_own ? "" : ": raised in " + error.function;
}

}  // namespace

std::string title_of(const Program& program, const Target& target, const Explanation& explanation) {
  const std::string planted = has_planted_fault(target) ? "(planted) " : "";
  const std::string place = where_it_is_wrong(target, explanation);
  if (!explanation.causes.empty()) {
    const Cause& cause = explanation.causes[0];
    return planted + (cause.title.empty()
                          ? cause.name
                          : fmt::format("{} ({}) [{}]", cause.title, place, cause.name));
  }
  const Divergence& divergence = explanation.judgement.divergence.value();
  if (divergence.symptom.blames_custom_op())
    return what_is_wrong(divergence.symptom, {}) + " (custom op)";
  return fmt::format("{}{}{} ({}){}", planted,
                     what_is_wrong(explanation.judgement, ops_to_name(program, explanation)),
                     under_which_conditions(program), place,
                     divergence.error ? about_error(*divergence.error) : "");
}

}  // namespace gradiff
