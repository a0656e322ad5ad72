#pragma once

#include "generators/selection.h"
#include "runtime/engine.h"

namespace gradiff {

// Compiles a few small programs of the selected ops with the user's own backend. Throws
// EnvironmentError if the backend raises the same error for all of them, since it is then not set
// up properly and a campaign would test nothing.
void test_start_up(Engine& engine, const Selection& selection, const Target& target);

}  // namespace gradiff
