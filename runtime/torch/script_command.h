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
  // `operand` is a file, a folder with a `__main__.py`, a pipe, or "-" for standard input. Throws
  // InputError if it cannot be read.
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
  // Keyword arguments to remove from the script's source, named as in a known cause's
  // `cured_without`.
  std::vector<std::string> dropped_options = {};
  // The values that PyTorch's settings would have without the environment variables that the script
  // sets. The map is empty unless PyTorch was started with those variables.
  std::map<std::string, std::string> stock_settings = {};
};

}  // namespace gradiff
