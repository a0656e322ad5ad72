#include "triage/identify/frozen_key.h"

#include <stdexcept>

namespace gradiff {
namespace {

std::string key_without_side(const Symptom& symptom) {
  using enum Symptom::Type;
  const std::string noun = symptom.in_gradient ? "a gradient" : "a result";
  const std::string numbers = symptom.in_gradient ? "gradient" : "value";
  switch (symptom.type) {
    case kWrongValues:
      return "wrong " + numbers;
    case kNonFinite:
      return "NaN or infinity differs in a " + numbers;
    case kNoneForTensor:
      return noun + " is None only when compiled";
    case kZerosForNone:
      return noun + " that is None in eager is all zeros";
    case kZerosAndNansForNone:
      return noun + " that is None in eager is all zeros and NaNs";
    case kTensorForNone:
      return noun + " that is None in eager is a tensor";
    case kPythonValueForNone:
      return noun + " that is None in eager is " + symptom.detail;
    case kOtherPythonType:
      return "a Python value has another type";
    case kOtherDType:
      return noun + " has another dtype";
    case kOtherShape:
      return noun + " has another shape";
    case kLosesRequiresGrad:
      return noun + " loses requires_grad";
    case kGainsRequiresGrad:
      return noun + " gains requires_grad";
    case kLosesAlias:
      return noun + " loses an alias";
    case kGainsAlias:
      return noun + " gains an alias";
    case kMissingTensor:
      return noun + " is missing";
    case kExtraTensor:
      return "a tensor is made or written only when compiled";
    case kWrongPythonState:
      return "wrong Python state";
    case kExtraPythonState:
      return "Python state is changed only when compiled";
    case kGlobalStateChanged:
      return symptom.detail + " is left changed";
    case kException:
    case kCrash:
      return symptom.detail;
    case kHang:
      return "no progress";
    case kOutOfMemory:
      return "out of memory";
    case kOwnCheckFails:
      return "the script's own check fails";
    case kUndeclaredWrite:
      return "undeclared write in " + symptom.detail;
    case kUndeclaredAlias:
      return "undeclared alias in " + symptom.detail;
    case kWrongFakeKernel:
      return "wrong fake kernel of " + symptom.detail;
    case kWrongBackward:
      return "wrong backward of " + symptom.detail;
  }
  throw std::logic_error("a type of symptom has no key");
}

}  // namespace

std::string frozen_key(const Symptom& symptom) {
  return (symptom.eager_fails ? "only eager: " : "") + key_without_side(symptom);
}

}  // namespace gradiff
