#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/files.h"

namespace gradiff {

// gradiff's standard input, copied to a file as far as a script has read it, so that each run of
// the script gets the same.
class SharedInput {
 public:
  SharedInput();

  Path file() const { return folder_.path() / "input"; }
  // Where the script itself is kept if it cannot be read twice.
  Path script_file() const { return folder_.path() / "script.py"; }
  // Waits for more input or for its end. Throws Interrupted, and InputError past 1 GiB.
  void read_more();

 private:
  TemporaryFolder folder_;
  size_t size_ = 0;
  bool has_ended_ = false;
};

// What would follow `python` on a command line.
struct ScriptCommand {
  // `operand` may also be a folder with a `__main__.py`, a pipe, or "-" for standard input. Both
  // throw InputError.
  static ScriptCommand for_file(const std::string& operand);
  static ScriptCommand for_module(const std::string& name);

  // Exactly one of these two is set.
  Path path = {};
  std::string module = {};
  // Where imports look first.
  Path folder = {};
  std::vector<std::string> arguments = {};
  std::shared_ptr<SharedInput> input = std::make_shared<SharedInput>();
  // Options to take out of its source, as a known cause's `cured_without` names them.
  std::vector<std::string> dropped_options = {};
  // PyTorch's settings as they would be without the environment variables that the script sets.
  // Empty unless PyTorch was started with those.
  std::map<std::string, std::string> stock_settings = {};
};

}  // namespace gradiff
