#pragma once

#include <cstdint>
#include <vector>

#include "program/program.h"

namespace gradiff {

// What a program exercises, as values for libFuzzer: each op with its dtype, each kind of op with
// its context, and with the context of its backward. They follow from the text alone, so a corpus
// is loaded again without compiling anything. Nothing for a program that fails the checker.
std::vector<uint32_t> feedback_of(const Program& program, Device device);

}  // namespace gradiff
