#pragma once

#include <functional>
#include <vector>

#include "program/program.h"

namespace gradiff {

// Applies to a copy of the program that it was listed for. The result need not be valid.
using Edit = std::function<void(Program&)>;

// Lists one kind of simplification, the boldest first. Each makes the program simpler in a way
// that no pass undoes, so that reduction ends.
using Pass = std::vector<Edit> (*)(const Program&, Device);

const std::vector<Pass>& passes_in_order();

// Mends and clears up after an edit: drops what has lost its operands or its users, and gives each
// backward a cotangent that fits.
void tidy(Program& program, Device device);

}  // namespace gradiff
