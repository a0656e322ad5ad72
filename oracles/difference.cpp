#include "oracles/difference.h"

#include <algorithm>

namespace gradiff {

bool Difference::is_excused_by_eager_error() const {
  return assessment && !is_outside() && eager->role != Role::kLeftover &&
         !envelope.explains_distance(*compiled->array);
}

bool Difference::has_large_eager_error() const {
  return assessment && eager->role != Role::kLeftover && assessment->figures.eager_error > 0.1;
}

bool Difference::is_not_reproduced() const {
  constexpr double kFar = 0.01;
  const Figures& measured = assessment.value().figures;
  const double error = std::min(measured.eager_error, measured.compiled_error);
  return is_float(measured.dtype) && error > kFar && measured.spread < kFar * error &&
         is_excused_by_eager_error();
}

Figures Difference::figures() const {
  Figures labelled = assessment.value().figures;
  labelled.label = eager->label;
  labelled.eager_text = eager->text;
  labelled.compiled_text = compiled->text;
  return labelled;
}

}  // namespace gradiff
