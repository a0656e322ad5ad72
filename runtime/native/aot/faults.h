#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <string_view>

#include "program/language/op.h"

namespace gradiff::native {

// Bugs that can be planted in the native compiler (the AOT engine), to measure how well gradiff
// detects and reduces them.
enum class Fault : uint8_t {
  kDroppedCast,
  kIgnoredDetach,
  kIgnoredNoGrad,
  kStaleAutocastGuard,
  kStaleNumberGuard,
  kStaleGradGuard,
  kAutocastLostAtBreak,
  kLostAccumulation,
  kZerosForNone,
  kMergedConstants,
  kDroppedBias,
  kSkippedTranspose,
  kWrongSavedValue,
  kNarrowSavedValue,
  kHookRunTwice,
};

struct FaultInfo {
  Fault fault;
  std::string_view name;
  std::string_view description;
  // Names the op or construct that the fault mishandles, if the fault is about a single one.
  std::string_view op = {};
};

inline constexpr size_t kFaultCount = static_cast<size_t>(Fault::kHookRunTwice) + 1;
// Describes every fault, in the order of the enum.
const std::array<FaultInfo, kFaultCount>& all_faults();

// The set of faults that are planted in one run.
class Faults {
 public:
  Faults() = default;
  // Parses a comma-separated list of fault names, or "all". Throws InputError for an unknown name.
  explicit Faults(std::string_view list);

  bool has(Fault fault) const { return planted_[static_cast<size_t>(fault)]; }
  // Whether `fault` is planted and `op` is the op or construct that this fault mishandles.
  bool affects(Fault fault, const Op& op) const {
    return has(fault) && &op == find_op(all_faults()[static_cast<size_t>(fault)].op);
  }

 private:
  std::bitset<kFaultCount> planted_;
};

}  // namespace gradiff::native
