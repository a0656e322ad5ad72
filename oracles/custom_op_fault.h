#pragma once

#include "oracles/judgement.h"
#include "runtime/observations.h"

namespace gradiff {

// Returns the divergence for a custom op that does not do what it declares. The compiler relies on
// those declarations, so the fault counts even if this program's results happen to agree.
Judgement judge_custom_op(const CustomOpFault& fault);

}  // namespace gradiff
