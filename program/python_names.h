#pragma once

#include <string>

#include "program/value.h"

namespace gradiff {

// `name`, with an underscore added if Python or the lifted source has a use for it. Different
// names stay different.
std::string python_name(const Name& name);

// The class behind the module of this name.
std::string module_class_name(const Name& name);

}  // namespace gradiff
