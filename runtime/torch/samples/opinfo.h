#pragma once

// Reads the ops of OpInfo, the database from which the installed PyTorch runs its own tests.

#include <functional>
#include <string>
#include <vector>

#include "program/target/sampled_op.h"

namespace gradiff {

struct OpInfo {
  // An op that programs cannot call has no samples, and its `limitation` says why.
  std::vector<SampledOp> ops = {};
  // If there is no OpInfo, this is a message for the user that says why, and what to do.
  std::string absence = {};

  std::string warning() const { return "Only gradiff's declared ops are used. " + absence; }
};

// Returns the OpInfo of the PyTorch in `python`. The first call for a release and a device runs
// every sample, and calls `announce` with a message before it does. Later calls read a cache.
OpInfo read_opinfo(const std::string& python, Device device,
                   const std::function<void(const std::string&)>& announce);

}  // namespace gradiff
