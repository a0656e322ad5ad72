#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

struct Expectation {
  // "agree" (rounding included), "diverge", "not_compiled", "invalid" or "any".
  std::string verdict = "agree";
  // A known cause that the divergence must have.
  std::optional<std::string> cause = {};
};

// The first `expect` line that covers this target and PyTorch version. With none, agreement.
Expectation expectation_for(const Program& program, const Target& target,
                            std::string_view torch_version);

// The backends that the `expect` lines name.
std::vector<std::string> expected_backends(const Program& program);

// Follows each `expect(diverge)` line with an `expect(agree)` for the same backend, device and
// first version. Once `before=` ends the divergence, a later one then counts as a regression.
// Expectations that already have an `agree` line are their author's choice, and stay as they are.
Block with_regression_guard(const Block& expectations);

// Throws ProgramError for a version that is none.
void validate_expectation(const Statement& expect);

// The release numbers without trailing zeros: "2.10.0.dev1+cpu" is {2, 10}.
std::vector<int> release_of(std::string_view version);

}  // namespace gradiff
