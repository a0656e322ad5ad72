#pragma once

// Draws the settings of the installed Inductor that should change how a program is compiled, but
// never what it computes.

#include <string>
#include <vector>

#include "generators/selection.h"
#include "program/build/builder.h"

namespace gradiff {

// Lists the switches and thresholds that programs may change, each as "NAME=VALUE" with a value
// that is not the default. Settings for C++ kernels are left out of programs for Triton, and vice
// versa.
std::vector<std::string> harmless_settings(const InstalledCompiler& installed, bool for_triton);

// Declares random settings for a program that Inductor will compile.
void add_inductor_settings(Builder& b, const Selection& selection);

// Lists the names of the settings and optional passes that `add_inductor_settings` may draw.
std::vector<std::string> drawn_setting_names(const Selection& selection);

// Whether the setting of this name switches a large part of Inductor on, as `cpp_wrapper` does.
bool is_major_setting(const std::string& name);

// Whether the setting of this name is drawn only for programs with the feature `freezing`.
bool is_drawn_only_with_freezing(const std::string& name);

// Declares what makes Inductor run the pass of this name, if that pass is optional.
void turn_on_pass(Builder& b, const std::string& pass);

// Turns freezing off if the program does what it forbids: training, writing, or calling again.
void drop_unsound_freezing(Program& program);

}  // namespace gradiff
