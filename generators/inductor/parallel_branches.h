#pragma once

#include "program/build/builder.h"

namespace gradiff {

// Cuts a tensor into pieces, applies the same ops to each, and joins the results, as a model does
// with its heads or its embedding tables. Inductor's optional passes that batch similar ops, or
// that cancel a split against a concatenation, look for such code, and some are turned on with it.
// Most of them are hand-written graph walks, so they have no pattern to derive a near miss from.
void add_parallel_branches(Builder& b);

}  // namespace gradiff
