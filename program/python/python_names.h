#pragma once

// Keeps a program's names apart from gradiff's own in Python source. gradiff's own names are those
// that start with an underscore, those that end in "_module", and a list of reserved words. Code
// that writes Python should start a new name with an underscore, and a test fails on any other name
// that is not reserved.

#include <string>

#include "program/ir/value.h"

namespace gradiff {

// The Python variable for a program's name, which is changed if Python or gradiff reserves it.
// Different names stay different.
std::string python_name(const Name& name);

bool is_python_keyword(const std::string& word);

// The name of the Python class for a function with the `module` wrapper.
std::string module_class_name(const Name& name);

// The attribute that holds a module's parameter or buffer. Its prefix avoids every attribute of
// `torch.nn.Module`.
std::string attribute_name(const Name& name, bool is_parameter);

}  // namespace gradiff
