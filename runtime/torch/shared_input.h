#pragma once

#include <cstddef>

#include "support/files.h"

namespace gradiff {

// Lets every run of a user's script read the same standard input. gradiff's own standard input is
// copied to a file as the script asks for it, and each run reads that file.
class SharedInput {
 public:
  SharedInput();

  Path file() const { return folder_.path() / "input"; }
  // The file in which the script itself is saved, if it came from a pipe and cannot be read twice.
  Path script_file() const { return folder_.path() / "script.py"; }
  // Waits for more standard input and appends it to `file()`, or returns when the input has ended.
  // Throws Interrupted after Ctrl-C, and InputError if the total exceeds 1 GiB.
  void read_more();

 private:
  TemporaryFolder folder_;
  size_t size_ = 0;
  bool has_ended_ = false;
};

}  // namespace gradiff
