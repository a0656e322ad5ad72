#pragma once

// Spells a program's input tensors in Python. Repros show this text, so an input is written as a
// person would write it wherever that gives exactly the values that the language defines.

#include <string>
#include <vector>

#include "program/python/spelling.h"

namespace gradiff {

// Each returns the expression for a `tensor` or a `literal` statement.
std::string spell_tensor(const Spelling& s);
std::string spell_literal(const Spelling& s);

// Returns the source of the Python functions that `spell_tensor`'s expression calls.
std::vector<std::string> helpers_for_tensor(const Statement& input);

}  // namespace gradiff
