#include "oracles/custom_op_fault.h"

#include <map>

namespace gradiff {

Judgement judge_custom_op(const CustomOpFault& fault) {
  using Check = CustomOpFault::Check;
  static const std::map<Check, Symptom::Type> symptoms{
      {Check::kWrites, Symptom::Type::kUndeclaredWrite},
      {Check::kAliases, Symptom::Type::kUndeclaredAlias},
      {Check::kFake, Symptom::Type::kWrongFakeKernel},
      {Check::kBackward, Symptom::Type::kWrongBackward}};
  const bool in_gradient = fault.check == Check::kBackward;
  return {
      Verdict::kDiverge, fault.message,
      Divergence{in_gradient ? DivergenceKind::kGradient : DivergenceKind::kStructure,
                 {.type = symptoms.at(fault.check), .in_gradient = in_gradient, .detail = fault.op},
                 "",
                 0,
                 witness::CustomOpCheck{fault.op, fault.function}}};
}

}  // namespace gradiff
