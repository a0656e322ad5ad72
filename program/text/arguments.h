#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// An argument as it was written in the file, before it is matched to a parameter. At this point
// every bare name is a `Ref`, even a fixed word such as `mean`. Only quoted text is a `Word`.
struct TypedArgument {
  std::optional<std::string> keyword;
  Value value;
  Location location;
};

// Matches arguments to the op's parameters, checks their kinds and fills in defaults. A flag's bare
// name means `flag=true`. Throws ProgramError for a bad argument. A missing argument is reported at
// `call`, the position of the statement.
std::vector<Value> bind_arguments(const Op& op, const std::vector<TypedArgument>& typed,
                                  Location call);

}  // namespace gradiff
