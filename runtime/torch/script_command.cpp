#include "runtime/torch/script_command.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace gradiff {

namespace fs = std::filesystem;

SharedInput::SharedInput() { write_file(file(), ""); }

void SharedInput::read_more() {
  constexpr size_t kMostInputBytes = size_t{1} << 30U;
  if (has_ended_) return;
  std::array<char, 1U << 16U> buffer{};
  ssize_t count = 0;
  while ((count = ::read(STDIN_FILENO, buffer.data(), buffer.size())) < 0 && errno == EINTR) {
    if (interrupted()) throw Interrupted();
  }
  if (count < 0) throw InputError("the script cannot read standard input: " + last_error());
  has_ended_ = count == 0;
  size_ += count;
  if (size_ > kMostInputBytes)
    throw InputError("the script reads more than 1 GiB of standard input; give it a file instead");
  const Descriptor copy(::open(file().c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!write_all(copy.get(), {buffer.data(), static_cast<size_t>(count)}))
    throw StorageError(fmt::format("cannot write {}: {}", file().string(), last_error()));
}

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
