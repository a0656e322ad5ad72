#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// An argument as the parser read it, before it is matched to a parameter. A bare name is still a
// `Ref`, and quoted text is a `Word`.
struct TypedArgument {
  std::optional<std::string> keyword;
  Value value;
  Location location;
};

// Matches arguments to the op's parameters, checks their kinds and fills in defaults. A flag's bare
// name means `flag=true`. Throws ProgramError, which for a missing argument has the position
// `call`.
std::vector<Value> bind_arguments(const Op& op, const std::vector<TypedArgument>& typed,
                                  Location call);

}  // namespace gradiff
