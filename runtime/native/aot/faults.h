#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <string_view>

namespace gradiff::native {

// Bugs that can be planted in the AOT engine, to measure the oracles and the reducer.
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
};

inline constexpr size_t kFaultCount = static_cast<size_t>(Fault::kHookRunTwice) + 1;
const std::array<FaultInfo, kFaultCount>& all_faults();

class Faults {
 public:
  Faults() = default;
  // From names with commas, or "all". Throws InputError.
  explicit Faults(std::string_view list);

  bool has(Fault fault) const { return planted_[static_cast<size_t>(fault)]; }

 private:
  std::bitset<kFaultCount> planted_;
};

}  // namespace gradiff::native
