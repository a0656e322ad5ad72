#include "support/console.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr double kSecondsBetweenLines = 10;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

[[noreturn]] void report_lost_output() {
  throw StorageError("cannot write to standard output: " + last_error());
}

}  // namespace

Console::Console(int fd)
    : fd_(::fcntl(fd, F_DUPFD_CLOEXEC, 3)),
      is_standard_output_(fd == STDOUT_FILENO),
      is_terminal_(::isatty(fd) != 0 && variable("TERM") != "dumb") {}

void Console::say(std::string_view text) {
  clear_status();
  if (!write_all(fd_.get(), std::string(text) + "\n") && is_standard_output_) report_lost_output();
}

void Console::status(std::string_view text) {
  if (is_terminal_) {
    winsize size{};
    const bool known = ::ioctl(fd_.get(), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    write(std::string(kEraseLine) + printable(text.substr(0, known ? size.ws_col - 1 : 79)));
    has_status_ = true;
  } else if (since_status_.seconds() >= kSecondsBetweenLines) {
    since_status_ = {};
    say(printable(text));
  }
}

void Console::clear_status() {
  if (std::exchange(has_status_, false)) write(kEraseLine);
}

std::string Console::paint(Colour colour, std::string text) const {
  if (colour == Colour::kNone || !is_terminal_ || !variable("NO_COLOR").empty()) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

void Console::write(std::string_view text) const { write_all(fd_.get(), text); }

void print_text(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) report_lost_output();
}

void flush_standard_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) report_lost_output();
}

}  // namespace gradiff
