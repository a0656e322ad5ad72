#pragma once

#include <functional>
#include <map>

#include "program/ir/program.h"

namespace gradiff {

// Applies to a copy of the program that it was listed for. The result need not be valid.
using Edit = std::function<void(Program&)>;

// Lists one kind of simplification, the boldest first.
using Pass = std::vector<Edit> (*)(const Program&, Device);

// These remove statements, scopes and functions.
const std::vector<Pass>& structural_passes();
// These simplify ops, options, dtypes and shapes.
const std::vector<Pass>& detail_passes();
// These spell out inputs' values, after which shapes cannot shrink.
const std::vector<Pass>& value_passes();

// Mends and clears up after an edit: drops what has lost its operands or its users, and gives each
// backward a cotangent that fits.
void tidy(Program& program, Device device, bool keeps_dead_ops);

// Each name's tensor when it is first defined, as far as the program can be checked.
std::map<Name, Tensor> first_types(const Program& program, Device device);

// Declares an input like that tensor.
Name add_input(Program& program, const Tensor& like);

}  // namespace gradiff
