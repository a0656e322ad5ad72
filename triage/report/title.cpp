#include "triage/report/title.h"

#include <fmt/core.h>

#include <stdexcept>
#include <vector>

#include "support/containers.h"
#include "support/text.h"
#include "triage/identify/program_terms.h"
#include "triage/identify/signature.h"

namespace gradiff {
namespace {

// Formats an op or construct for a title. A single word, such as "unfold", is put in backticks, and
// a phrase, such as "a second call", is left as it is.
std::string shown_term(const std::string& term) {
  return contains(term, ' ') ? term : "`" + term + "`";
}

// Returns a phrase such as " of `a`, `b` and `c`", or an empty string if there are no terms.
std::string term_phrase(std::string_view preposition, const std::vector<std::string>& terms) {
  if (terms.empty()) return "";
  std::vector<std::string> shown = map_to_vector(terms, shown_term);
  const std::string last = shown.back();
  shown.pop_back();
  return fmt::format(" {} {}", preposition, shown.empty() ? last : join(shown) + " and " + last);
}

std::string what_is_wrong(const Symptom& symptom, const std::vector<std::string>& ops) {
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
      return "Wrong Python state";
    case kExtraPythonState:
      return "Unexpected change of Python state";
    case kGlobalStateChanged:
      return "Wrong " + symptom.detail + " left behind";
    case kException:
      // The exception's message is the title. It may have been truncated, so a trailing colon or
      // comma is removed.
      return symptom.detail.substr(0, symptom.detail.find_last_not_of(":,") + 1);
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

// Returns the part of a title that goes in parentheses: the compiler stage that is to blame and, if
// `--reference` was given, the eager engine that it was compared with.
std::string where_it_is_wrong(const Target& target, const std::string& first_backend) {
  const Backend& backend = backend_named(first_backend);
  // gradiff does not know the stages of a third party's backend, so the title gives that backend's
  // name.
  std::string place =
      backend.name.empty() ? "backend " + first_backend : std::string(backend.stage);
  if (backend.is_native) place = "native engines";
  if (target.has_torch_reference()) place += ", against eager PyTorch";
  if (target.has_native_reference()) place += ", against the native eager engine";
  return place;
}

}  // namespace

std::string title_of(const Program& program, const Target& target, const Explanation& explanation) {
  const std::string planted = has_planted_fault(target) ? "(planted) " : "";
  if (!explanation.causes.empty()) return planted + explanation.cause_name();

  const Divergence& divergence = explanation.judgement.divergence.value();
  if (divergence.symptom.blames_custom_op())
    return what_is_wrong(divergence.symptom, {}) + " (custom op)";
  const std::vector<std::string> all_constructs = signature_terms(program, /*with_ops=*/false);
  std::vector<std::string> ops, constructs;
  for (const std::string& term :
       signature_of(program, target, divergence, "", explanation.first_backend).terms)
    (contains(all_constructs, term) ? constructs : ops).push_back(term);
  return fmt::format("{}{}{}{} ({})", planted,
                     divergence.symptom.eager_fails ? "Only eager fails: " : "",
                     what_is_wrong(divergence.symptom, ops), term_phrase("with", constructs),
                     where_it_is_wrong(target, explanation.first_backend));
}

}  // namespace gradiff
