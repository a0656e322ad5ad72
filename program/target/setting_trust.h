#pragma once

// Decides which settings a file may hold. People exchange files, and some of PyTorch's settings
// choose a program to run or a place to write, so only the command line may give those.

#include <string_view>

#include "program/target/setting.h"

namespace gradiff {

// Whether a file may hold this setting. It may if the setting is a compiler option that names no
// tool or path and writes no files, and its value is a bool, a number or None. A string is allowed
// only for options that are known to choose among fixed behaviours.
bool is_plain_data(const Setting& setting);

// Whether the setting chooses a program, a file, a folder or a compiler's flags.
bool names_a_tool_or_path(const Setting& setting);

// Parses the argument of `--config`. It accepts any setting, including those that `read_setting`
// refuses in a file because they could run a program or write to disk.
Setting read_config_argument(const std::string& text);

}  // namespace gradiff
