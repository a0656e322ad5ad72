#pragma once

// A signature identifies a bug: two cases with equal signatures count as one finding.

#include <string>
#include <vector>

#include "oracles/judgement.h"
#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// This number must go up whenever an existing case would get another signature. Findings that are
// already stored keep their ids.
inline constexpr int kSignatureVersion = 1;

struct Signature {
  // The text that is hashed into the id, and stored in `finding.json`.
  std::string text;
  // The names of the program's ops and constructs that appear in `text`.
  std::vector<std::string> terms = {};

  std::string id(Device device) const;
};

// Returns the signature of a divergence. `program` should already be reduced, since its ops go into
// the signature. `cause` is the name of the divergence's known cause, or empty.
Signature signature_of(const Program& program, const Target& target, const Divergence& divergence,
                       const std::string& cause, const std::string& first_backend);

// Whether a divergence's finding id is known without reducing the program. This holds for an
// exception or a known cause, whose signature includes neither the program's ops nor a backend.
bool is_identified_before_reduction(const Divergence& divergence, const std::string& cause);

// Whether the target's settings plant a fault in the native AOT engine.
bool has_planted_fault(const Target& target);

// The kind of finding for a program that eager rejects and that compiled code runs to its end.
inline constexpr std::string_view kMissingError = "missing_error";

// Returns the `kind` in a finding's JSON, which is `kMissingError` or the divergence's own kind.
std::string_view finding_kind(const Divergence& divergence);

}  // namespace gradiff
