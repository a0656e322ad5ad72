#pragma once

// Decides which settings a file may hold. People exchange files, and some of PyTorch's settings
// choose a program to run or a place to write, so only the command line may give those.

#include <string_view>

#include "program/target/setting.h"

namespace gradiff {

// Whether a file may hold the setting: it must be a switch or a number of the compiler's, or a
// known choice between words. A setting that gradiff does not recognise as such is refused.
bool is_plain_data(const Setting& setting);

// Whether the setting chooses a program, a file, a folder or a compiler's flags.
bool names_a_tool_or_path(const Setting& setting);

// Parses the argument of `--config`. Unlike `read_setting`, this accepts any setting.
Setting read_config_argument(const std::string& text);

}  // namespace gradiff
