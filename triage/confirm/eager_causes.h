#pragma once

// Experiments for the known causes in which eager PyTorch is wrong and the other side is right.
// In each, PyTorch has two ways to compute an op, and the two give different results for equal
// values.

#include <optional>
#include <string_view>

#include "oracles/judgement.h"
#include "runtime/engine.h"

namespace gradiff {

// Returns the name of the known bug in eager PyTorch, if any, that makes it differ from the target.
// The program is rewritten to avoid PyTorch's faulty code path. Eager must then contradict its own
// first result and agree with the target's run. This cannot hide a fault of the target, because
// such a fault would disagree with both of eager's results.
std::optional<std::string_view> eager_inconsistency(Engine& engine, const Program& program,
                                                    const Judgement& judgement,
                                                    const Target& target);

}  // namespace gradiff
