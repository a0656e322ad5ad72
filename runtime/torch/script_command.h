#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/torch/shared_input.h"
#include "support/files.h"

namespace gradiff {

// Says how to start a user's script, like the words that follow `python` on a command line.
struct ScriptCommand {
  // Makes the command that runs the script `operand`: a file, a folder with a `__main__.py`, a
  // pipe, or "-" for standard input. Throws InputError if it cannot be read.
  static ScriptCommand for_file(const std::string& operand);
  // Runs a module as `python -m` does. Throws InputError if `name` looks like a path.
  static ScriptCommand for_module(const std::string& name);

  // Exactly one of `path` and `module` is set.
  Path path = {};
  std::string module = {};
  // The folder that goes first on the script's `sys.path`.
  Path folder = {};
  std::vector<std::string> arguments = {};
  std::shared_ptr<SharedInput> input = std::make_shared<SharedInput>();
  // Keyword arguments, such as `use_reentrant`, to remove from the calls in the script's source.
  // Triage removes one to test whether it is what triggers a known bug of PyTorch.
  std::vector<std::string> dropped_options = {};
  // If gradiff restarted PyTorch with environment variables that the script sets, this holds the
  // values that PyTorch's settings had without those variables. Otherwise it is empty.
  std::map<std::string, std::string> stock_settings = {};
};

}  // namespace gradiff
