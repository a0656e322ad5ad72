#pragma once

#include "program/build/builder.h"

namespace gradiff {

// Emits a sequence of ops that compilers recognise and fuse, with its details drawn at random.
// Throws RuleError if the sequence does not fit the program so far.
void add_block(Builder& b);

}  // namespace gradiff
