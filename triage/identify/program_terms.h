#pragma once

// Lists of words that summarize a program, for signatures and for matching known causes.

#include <string>
#include <string_view>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// Returns the words that stand for a reduced program in a finding's signature: the sorted names of
// its ops and constructs, except those that nearly every program has. Findings' ids hash these
// words, so they must never change for an existing program.
std::vector<std::string> signature_terms(const Program& program, bool with_ops = true);

// The names of all of a program's ops, constructs and settings, and of every option that the
// program sets. The `uses` field of a known cause is matched against these names.
std::vector<std::string> names_used(const Program& program);

// Whether a compiled function returns both a tensor and another that it computes from that one.
// Autograd sees the two as independent results of one node.
bool has_chained_results(const Program& program);

// Whether `grad` or `backward` asks for the gradient with respect to a function's result.
bool asks_gradient_of_result(const Program& program);

// Whether a function has a call, or an op that writes nothing, whose results nothing uses. A
// compiler drops such an op.
bool has_unused_op(Program program);
// The word for such an op in a known cause's `uses` and `cured_without`.
inline constexpr std::string_view kUnusedOp = "unused_op";

// Whether this is one of the simple ops that the reducer substitutes for others. Its presence in a
// reduced program says nothing about the bug, so signatures leave it out.
bool is_plain(const Op& op);

}  // namespace gradiff
