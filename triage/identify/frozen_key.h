#pragma once

// The text that stands for a symptom in a finding's signature, and so in its id.

#include <string>

#include "oracles/symptom.h"

namespace gradiff {

// A frozen key must never change: stored findings' ids are hashes of it, and the `message` patterns
// in users' known-cause files match it. The words that people read are in triage/report/title.h.
std::string frozen_key(const Symptom& symptom);

}  // namespace gradiff
