#pragma once

#include "generators/selection.h"

namespace gradiff {

// `selection`, less the ops and features that the native engines do not cover.
Selection within_core(Selection selection);

}  // namespace gradiff
