#pragma once

// The steps that add to the report on a call: its origin, a workaround, and a faulty custom op.

#include "triage/calls/call_check.h"

namespace gradiff {

// Adds the origin of a diverging call to `report`. If a replay fails, it adds a note instead and
// returns false.
bool add_origin(CallCheck& check, CheckReport& report);
// Adds a workaround, unless a cause in `report` already has a remedy that was seen to work.
void add_workaround(CallCheck& check, CheckReport& report);
// If one of the user's custom ops fails a check in the call, makes that the report's verdict.
bool blame_custom_op(Replayer& replayer, const CapturedCall& call, CheckReport& report);

}  // namespace gradiff
