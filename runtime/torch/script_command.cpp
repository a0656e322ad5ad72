#include "runtime/torch/script_command.h"

#include <fmt/core.h>

#include "support/error.h"
#include "support/text.h"

namespace gradiff {

namespace fs = std::filesystem;

ScriptCommand ScriptCommand::for_file(const std::string& operand) {
  constexpr size_t kMostSourceBytes = 16U << 20U;
  ScriptCommand command{.path = operand == "-" ? "/dev/stdin" : operand};
  if (fs::is_directory(command.path)) command.path /= "__main__.py";
  const std::string source = read_file(command.path, kMostSourceBytes);
  if (operand != "-" && fs::is_regular_file(command.path)) {
    command.folder = fs::canonical(command.path).parent_path();
    return command;
  }
  command.path = command.input->script_file();
  command.folder = fs::current_path();
  write_file(command.path, source);
  return command;
}

ScriptCommand ScriptCommand::for_module(const std::string& name) {
  if (name.empty() || name.starts_with('.') || name.ends_with(".py") ||
      name.find('/') != std::string::npos) {
    throw InputError(fmt::format("-m: expected a module's name, as in package.train, not '{}'",
                                 printable(name)));
  }
  return {.module = name, .folder = fs::current_path()};
}

}  // namespace gradiff
