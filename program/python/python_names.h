#pragma once

// A program's names and gradiff's own never meet in Python source. gradiff's own are those that
// start with an underscore, those that end in "_module", and a list of reserved words. Code that
// writes Python should start a new name with an underscore; tests/triage/python_names_test.cpp
// fails on any other name that is not reserved.

#include <string>

#include "program/ir/value.h"

namespace gradiff {

// `name`, changed if it is one of Python's or gradiff's own. Different names stay different.
std::string python_name(const Name& name);

// The class behind the module of this name.
std::string module_class_name(const Name& name);

// A module's parameter or buffer, with a prefix that no attribute of `torch.nn.Module` has.
std::string attribute_name(const Name& name, bool is_parameter);

}  // namespace gradiff
