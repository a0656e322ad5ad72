#pragma once

// The text that stands for a symptom in a finding's signature, and so in its id.

#include <string>

#include "oracles/symptom.h"

namespace gradiff {

// Returns the fixed text that stands for a symptom, such as "wrong gradient". It must never change,
// because findings' ids are hashes of it and the `message` patterns in users' known-cause files
// match it. The wording for people is in triage/report/title.h.
std::string frozen_key(const Symptom& symptom);

}  // namespace gradiff
