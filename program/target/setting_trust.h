#pragma once

// Which settings a file may hold. Files are passed between people, and some of PyTorch's settings
// choose a program to run or a place to write, so only the command line may give those.

#include <string_view>

#include "program/target/setting.h"

namespace gradiff {

// Whether a file may hold it: a switch or a number of the compiler's, or one of its known choices
// between words. Anything that this release does not recognise as such is not.
bool is_plain_data(const Setting& setting);

// Whether it chooses a program, a file, a folder or a compiler's flags.
bool names_a_tool_or_path(const Setting& setting);

// As `read_setting`, for the argument of `--config`, which may be any setting.
Setting read_config_argument(const std::string& text);

}  // namespace gradiff
