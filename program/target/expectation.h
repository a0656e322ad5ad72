#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

struct Expectation {
  // The expected verdict is "agree" (which includes rounding), "diverge", "not_compiled", "invalid"
  // or "any".
  std::string verdict = "agree";
  // If set, the divergence must have the known cause of this name.
  std::optional<std::string> cause = {};
};

// Reads the first `expect` line that covers this target and PyTorch version. If no line does, the
// program is expected to agree.
Expectation expectation_for(const Program& program, const Target& target,
                            std::string_view torch_version);

// The backends that the program's `expect` lines name.
std::vector<std::string> expected_backends(const Program& program);

// Returns the `expect` lines with an `expect(agree)` added for each `expect(diverge)`, with the
// same `backend`, `device` and `since`. When a user marks the bug as fixed with `before=VERSION`,
// the added line makes a divergence in later versions a regression. If an `agree` line is already
// present, nothing is added.
Block with_regression_guard(const Block& expectations);

// Throws ProgramError if the statement's `since` or `before` is not a version number.
void validate_expectation(const Statement& expect);

// Parses a version into its numbers without trailing zeros, so "2.10.0.dev1+cpu" gives {2, 10}.
std::vector<int> release_of(std::string_view version);

}  // namespace gradiff
