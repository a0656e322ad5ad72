#pragma once

// Known causes for which eager PyTorch, and not the native engine, is the wrong side. In each,
// PyTorch has two ways to compute an op, and they give different results for the same values.

#include <optional>
#include <string_view>

#include "oracles/judgement.h"
#include "runtime/engine.h"

namespace gradiff {

// Whether the cause of this name has its experiment here, and so needs no pattern.
bool is_eager_cause(std::string_view name);

// The name of the cause of a divergence between native eager and PyTorch eager, if it is known.
// The program is rewritten so that PyTorch computes the same function in its other way.
// PyTorch must then contradict its own first result and agree with the native run of the original
// program. A fault of the native engine is not hidden, because it would disagree with both.
std::optional<std::string_view> eager_inconsistency(Engine& engine, const Program& program,
                                                    const Judgement& judgement,
                                                    const Target& target);

}  // namespace gradiff
