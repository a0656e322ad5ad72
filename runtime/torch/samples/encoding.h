#pragma once

// Reads values and samples as the worker's `samples/encoding.py` writes them.

#include "program/target/sampled_op.h"
#include "runtime/torch/process/channel.h"

namespace gradiff {

// A dtype that gradiff lacks, like anything else that it cannot express, becomes `none`.
Value read_value(const Json& json);

OpSample read_sample(const Json& json);

}  // namespace gradiff
