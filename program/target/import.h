#pragma once

// The user's own Python code, which `--import` names. It defines backends and custom ops.

#include <string>

namespace gradiff {

struct Import {
  // The file or module as the user gave it.
  std::string argument;
  // Python imports `module` with `folder` at the front of its search path.
  std::string folder;
  std::string module;
  // The file that the module must come from, or empty if the user gave a module's name.
  std::string file = {};
  // If this is set, a script has the module's source written into it, and so needs no file.
  std::string source = {};

  // Returns the lines that import it in a script that has imported `sys`.
  std::string in_python() const;
  bool operator==(const Import&) const = default;
};

// Reads the path of a Python file or of a package's folder, or else a module's name, which is
// looked up as `python -m` would. Throws InputError.
Import read_import(const std::string& argument);

// Returns the module of a backend that is written as "module:attribute", and "" for any other.
std::string module_of_backend(const std::string& backend);

}  // namespace gradiff
