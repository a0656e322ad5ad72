#pragma once

#include "program/ir/dtype.h"

namespace gradiff {

// Whether autocast may change a tensor of this dtype.
constexpr bool is_autocast_eligible(DType dtype) { return is_float(dtype) && dtype != DType::kF64; }

// The dtype that autocast lowers to on this device if no enclosing scope names one.
constexpr DType default_autocast_dtype(Device device) {
  return device == Device::kCpu ? DType::kBF16 : DType::kF16;
}

}  // namespace gradiff
