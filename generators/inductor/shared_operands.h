#pragma once

#include "program/build/builder.h"

namespace gradiff {

// Emits a graph in which ops share their operands, read them in different orders and write to them.
// Inductor's scheduler must then decide what it may fuse, reorder and overwrite, which a chain of
// ops never asks of it.
void add_graph_with_shared_operands(Builder& b);

}  // namespace gradiff
