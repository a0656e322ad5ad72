#include "support/console.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr double kSecondsBetweenLines = 10;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Console::Console(int fd)
    : fd_(::fcntl(fd, F_DUPFD_CLOEXEC, 3)),
      is_terminal_(::isatty(fd) != 0 && variable("TERM") != "dumb") {}

void Console::say(std::string_view text) {
  clear_status();
  write(std::string(text) + "\n");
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

}  // namespace gradiff
