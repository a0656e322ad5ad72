#include "triage/identify/signature.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "triage/identify/frozen_key.h"
#include "triage/identify/program_terms.h"

namespace gradiff {

std::string Signature::id(Device device) const {
  return content_name(fmt::format("{} {} {}", kSignatureVersion, name_of(device), text));
}

Signature signature_of(const Program& program, const Target& target, const Divergence& divergence,
                       const std::string& cause, const std::string& first_backend) {
  Signature signature{has_planted_fault(target) ? "(planted) " : ""};
  signature.text += cause.empty() ? frozen_key(divergence.symptom) : cause;
  if (is_identified_before_reduction(divergence, cause)) {
    if (target.is_native()) signature.text += " in the native engines";
  } else {
    const bool ops_matter =
        divergence.kind != DivergenceKind::kState && !divergence.symptom.is_bookkeeping();
    signature.terms = signature_terms(program, ops_matter);
    if (!signature.terms.empty()) signature.text += ": " + join(signature.terms);
    signature.text += " from " + first_backend;
  }
  if (!target.reference.empty()) signature.text += " against " + target.reference;
  return signature;
}

bool is_identified_before_reduction(const Divergence& divergence, const std::string& cause) {
  return !cause.empty() || divergence.kind == DivergenceKind::kException ||
         divergence.symptom.blames_custom_op();
}

bool has_planted_fault(const Target& target) {
  return std::ranges::any_of(target.settings, &Setting::is_native);
}

std::string_view finding_kind(const Divergence& divergence) {
  const bool is_missing =
      divergence.kind == DivergenceKind::kException && divergence.symptom.eager_fails;
  return is_missing ? kMissingError : name_of(divergence.kind);
}

}  // namespace gradiff
