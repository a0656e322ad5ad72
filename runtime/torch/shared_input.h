#pragma once

#include <cstddef>

#include "support/files.h"

namespace gradiff {

// Copies gradiff's standard input to a file, as far as a script has read it, so that every run of
// the script gets the same input.
class SharedInput {
 public:
  SharedInput();

  Path file() const { return folder_.path() / "input"; }
  // The file in which the script itself is saved, if it came from a pipe and cannot be read twice.
  Path script_file() const { return folder_.path() / "script.py"; }
  // Waits for more standard input, or for its end, and appends it to `file()`. Throws Interrupted,
  // or InputError beyond 1 GiB.
  void read_more();

 private:
  TemporaryFolder folder_;
  size_t size_ = 0;
  bool has_ended_ = false;
};

}  // namespace gradiff
