#include "oracles/symptom.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>

#include "support/containers.h"

namespace gradiff {
namespace {

using Type = Symptom::Type;

struct NamedType {
  Type type;
  // In a name, "{}" stands for "gradient" or "result".
  std::string_view name;
};

constexpr auto kNamedTypes = std::to_array<NamedType>({
    {Type::kWrongValues, "wrong_{}"},
    {Type::kNonFinite, "non_finite_{}"},
    {Type::kNoneForTensor, "none_for_{}"},
    {Type::kZerosForNone, "zero_{}_for_none"},
    {Type::kZerosAndNansForNone, "zero_and_nan_{}_for_none"},
    {Type::kTensorForNone, "{}_for_none"},
    {Type::kPythonValueForNone, "python_value_for_none"},
    {Type::kOtherPythonType, "python_type"},
    {Type::kOtherDType, "{}_dtype"},
    {Type::kOtherShape, "{}_shape"},
    {Type::kLosesRequiresGrad, "{}_loses_requires_grad"},
    {Type::kGainsRequiresGrad, "{}_gains_requires_grad"},
    {Type::kLosesAlias, "{}_loses_alias"},
    {Type::kGainsAlias, "{}_gains_alias"},
    {Type::kMissingTensor, "missing_{}"},
    {Type::kExtraTensor, "extra_tensor"},
    {Type::kWrongPythonState, "wrong_python_state"},
    {Type::kExtraPythonState, "extra_python_state"},
    {Type::kGlobalStateChanged, "global_state"},
    {Type::kException, "exception"},
    {Type::kCrash, "crash"},
    {Type::kHang, "hang"},
    {Type::kOutOfMemory, "out_of_memory"},
    {Type::kOwnCheckFails, "own_check"},
    {Type::kUndeclaredWrite, "undeclared_write"},
    {Type::kUndeclaredAlias, "undeclared_alias"},
    {Type::kWrongFakeKernel, "wrong_fake_kernel"},
    {Type::kWrongBackward, "wrong_backward"},
});

}  // namespace

bool Symptom::replaces_none() const {
  return type == Type::kZerosForNone || type == Type::kZerosAndNansForNone ||
         type == Type::kTensorForNone || type == Type::kPythonValueForNone;
}

bool Symptom::is_bookkeeping() const {
  return replaces_none() || type == Type::kNoneForTensor || type == Type::kLosesRequiresGrad ||
         type == Type::kGainsRequiresGrad;
}

bool Symptom::blames_custom_op() const {
  return type == Type::kUndeclaredWrite || type == Type::kUndeclaredAlias ||
         type == Type::kWrongFakeKernel || type == Type::kWrongBackward;
}

std::string name_of(const Symptom& symptom) {
  const auto* named = std::ranges::find(kNamedTypes, symptom.type, &NamedType::type);
  if (named == kNamedTypes.end()) throw std::logic_error("a type of symptom has no name");
  return fmt::format(fmt::runtime(named->name), symptom.in_gradient ? "gradient" : "result");
}

std::vector<std::string> symptom_names() {
  std::vector<std::string> names;
  for (const NamedType& named : kNamedTypes) {
    for (const bool in_gradient : {false, true})
      append_unique(names, name_of(Symptom{named.type, in_gradient}));
  }
  return names;
}

}  // namespace gradiff
