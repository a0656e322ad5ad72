#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/clock.h"
#include "support/files.h"

namespace gradiff {

enum class Colour : uint8_t { kNone = 0, kRed = 31, kGreen = 32, kYellow = 33 };

// Prints messages and progress for a person. A Console duplicates its file descriptor, so it keeps
// working after standard error has been redirected to hide libFuzzer's output.
class Console {
 public:
  explicit Console(int fd);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_status(); }

  // Prints `text` and a newline. A failed write throws StorageError on standard output, and is
  // ignored on standard error, where only progress is lost.
  void say(std::string_view text);
  // Shows progress. A terminal gets one line that is rewritten in place, and a file or pipe gets a
  // new line every few seconds.
  void status(std::string_view text);
  void clear_status();
  // Colours `text` if the output is a terminal and NO_COLOR is unset or empty.
  std::string paint(Colour colour, std::string text) const;

 private:
  void write(std::string_view text) const;

  Descriptor fd_;
  bool is_standard_output_;
  bool is_terminal_;
  bool has_status_ = false;
  Stopwatch since_status_;
};

// Writes `text` to standard output, and throws StorageError if the write fails.
void print_text(std::string_view text);

// Throws StorageError if anything that went through C's `stdout` could not be written.
void flush_standard_output();

}  // namespace gradiff
