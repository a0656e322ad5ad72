#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// A script that needs nothing of gradiff: the lifted program, and then the statements in `ending`.
// For Triton's interpreter it uses a GPU if there is one, and carries what it needs if there is
// none. `only` is as for `lift`.
std::string standalone_script(const Program& program, const Target& target,
                              const std::string& ending,
                              const std::optional<std::vector<std::string>>& only = std::nullopt);

// A script that runs the program once, compiled.
inline std::string lift_script(const Program& program, const Target& target) {
  return standalone_script(program, target, "\nresults = run()\n");
}

}  // namespace gradiff
