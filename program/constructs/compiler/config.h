#pragma once

// Reads and edits a program's `config` statements, which hold compiler settings.

#include <string_view>
#include <vector>

#include "program/build/features.h"
#include "program/ir/program.h"
#include "program/target/installed_compiler.h"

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

// Whether this is a `config` statement that makes Inductor freeze modules' weights.
bool turns_freezing_on(const Statement& statement);

// Moves the program's `config` statements to the top, and merges those that can be merged.
void merge_configs(Program& program);

// Removes the settings that the installed PyTorch lacks, with which a program would be skipped.
void drop_missing_settings(Program& program, const InstalledCompiler& installed);

// The names of the settings that matter only where Inductor generates Triton kernels.
std::vector<std::string_view> triton_settings();

}  // namespace gradiff
