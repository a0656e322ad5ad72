#pragma once

// A part of the compiler is something that gradiff can turn off to see whether a divergence goes
// away. Its name is its kind, a colon and its own name, as in "lowerings: aten.sum.default".
//
// The worker reports and skips patterns, passes, lowerings and decompositions (see
// gradiff_worker/compiling/parts.py). The other parts are turned off by one of PyTorch's settings.

#include <cstdint>
#include <string>
#include <vector>

#include "program/target/target.h"

namespace gradiff {

enum class PartKind : uint8_t { kPattern, kPass, kLowering, kDecomposition, kSetting };

PartKind kind_of_part(const std::string& part);

// Throws InputError, which starts with `where`, if nothing could turn off a part with this name.
void require_part(const std::string& part, const std::string& where);

// Returns "sum" for "lowerings: aten.sum.default", and "" for a part that belongs to no one op.
std::string op_of_part(const std::string& part);

// Lists the parts of this target's compiler that a setting turns off.
std::vector<std::string> parts_with_settings(const Target& target);

// Returns the target with these parts turned off. A name that the worker reads may have wildcards.
Target without_parts(Target target, const std::vector<std::string>& parts);

// Returns a phrase such as "the lowering of aten.sum.default".
std::string part_in_words(const std::string& part);

}  // namespace gradiff
