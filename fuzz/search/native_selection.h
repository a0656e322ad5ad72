#pragma once

#include "generators/selection.h"

namespace gradiff {

// Narrows the selection to the ops and features that the native engines support.
Selection native_subset(Selection selection);

}  // namespace gradiff
