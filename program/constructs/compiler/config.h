#pragma once

// Reads and edits a program's `config` statements, which hold compiler settings.

#include <string_view>
#include <vector>

#include "program/build/features.h"
#include "program/ir/program.h"

namespace gradiff {

inline constexpr Feature kConfig{.name = "config",
                                 .share = 0.2,
                                 .description = "compiler settings that should not change results",
                                 .is_native = true,
                                 .may_recompute = true};

// Returns the value that the program's `config` statements give the setting, or `none`. If several
// statements set it, the last one counts.
Value config_value(const Program& program, std::string_view setting);

// Gives the setting this value, and adds a `config` statement if the program has none.
void set_config_value(Program& program, std::string_view setting, const Value& value);

// Replaces the program's `config` statements with a single one at the top.
void merge_configs(Program& program);

// The names of the settings that matter only where Inductor generates Triton kernels.
std::vector<std::string_view> triton_settings();

}  // namespace gradiff
