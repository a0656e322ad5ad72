#pragma once

// Asks the installed PyTorch about its own compiler. These functions throw EnvironmentError if the
// worker fails.

#include <map>
#include <string>
#include <vector>

#include "program/target/installed_compiler.h"
#include "program/target/sampled_op.h"
#include "runtime/observations.h"
#include "runtime/torch/pytorch.h"
#include "support/files.h"

namespace gradiff {

// Reads the compiler's settings. Inductor's patterns and optional passes take seconds to read, so
// they are left out unless `with_patterns` is set.
InstalledCompiler inspect_compiler(PyTorch& torch, bool with_patterns);

struct SourceListing {
  // The folder that holds the package `torch`.
  Path root;
  std::vector<SourceLine> lines;
};

// Lists the lines that have code and lie inside a function, in files or folders such as
// "torch/_inductor/fx_passes". With no paths, it lists every package that a campaign traces.
SourceListing list_source_lines(PyTorch& torch, const std::vector<std::string>& paths);

// Counts those lines for each file of the packages that a campaign traces.
std::map<std::string, int> count_source_lines(PyTorch& torch);

// Finds calls that each of the user's imported ops accepts. Throws InputError if one of the user's
// sample functions fails.
std::vector<SampledOp> inspect_custom_ops(PyTorch& torch);

}  // namespace gradiff
