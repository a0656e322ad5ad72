#pragma once

// Reads the argument of `--focus`, which names the lines of PyTorch that a campaign should reach.

#include <map>
#include <string>
#include <vector>

namespace gradiff {

struct FocusPart {
  // A file or folder, such as "torch/_inductor/ir.py".
  std::string path;
  // For a file that a diff changes, the changed lines by their numbers. Each has the text that the
  // diff leaves there. Empty if the whole file or folder is meant.
  std::map<int, std::string> changed_lines = {};
};

// Turns any path into PyTorch's source, such as "_inductor/ir.py" or
// "/src/pytorch/torch/_inductor/", into one that starts with "torch/".
std::string path_in_torch(const std::string& path);

// Reads a path into PyTorch's source, or the file name of a unified diff, which must end in ".diff"
// or ".patch". Throws InputError.
std::vector<FocusPart> read_focus(const std::string& argument);

}  // namespace gradiff
