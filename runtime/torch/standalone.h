#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// Returns a Python script that runs without gradiff: the lifted program, followed by the statements
// in `ending`. For `inductor_triton`, the script uses a GPU if there is one, and Triton's
// interpreter if not. If `only` is given, `run()` returns only the tensors with those labels.
std::string standalone_script(const Program& program, const Target& target,
                              const std::string& ending,
                              const std::optional<std::vector<std::string>>& only = std::nullopt);

// Returns the worker's Python source that defines `record_calls` and the check named `function`.
std::string custom_op_check_source(const std::string& function);

// Returns a standalone Python script that runs the program once, compiled.
inline std::string lift_script(const Program& program, const Target& target) {
  return standalone_script(program, target, "\nresults = run()\n");
}

}  // namespace gradiff
