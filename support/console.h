#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/clock.h"
#include "support/files.h"

namespace gradiff {

enum class Colour : uint8_t { kNone = 0, kRed = 31, kGreen = 32, kYellow = 33 };

// Messages and progress for a person. It holds its own copy of the descriptor, so it still works
// once libFuzzer's chatter has been sent elsewhere.
class Console {
 public:
  explicit Console(int fd);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_status(); }

  // Adds the newline. Throws StorageError if this is standard output and cannot be written. Lost
  // progress on standard error is no reason to stop the work.
  void say(std::string_view text);
  // On a terminal, one line that is rewritten. Elsewhere, a plain line every few seconds.
  void status(std::string_view text);
  void clear_status();
  // `text` as it is, unless this is a terminal and NO_COLOR is unset or empty.
  std::string paint(Colour colour, std::string text) const;

 private:
  void write(std::string_view text) const;

  Descriptor fd_;
  bool is_standard_output_;
  bool is_terminal_;
  bool has_status_ = false;
  Stopwatch since_status_;
};

// Writes to standard output. Throws StorageError.
void print_text(std::string_view text);

// Throws StorageError if anything that went through C's `stdout` could not be written.
void flush_standard_output();

}  // namespace gradiff
