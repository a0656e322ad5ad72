#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace gradiff {

// Feedback values are below this.
inline constexpr uint32_t kCounters = 3U << 16U;

// What libFuzzer drives. Inputs are program text. libFuzzer keeps those that give a feedback value
// not seen before, and chooses which to vary next.
class FuzzTarget {
 public:
  virtual ~FuzzTarget() = default;

  // None of these may throw.
  virtual std::vector<uint32_t> run(std::string_view input) = 0;
  // `other` is a second input to cross it with, or empty.
  virtual std::string vary(std::string_view input, std::string_view other, uint32_t seed) = 0;
  // Asked between runs. An exit status ends the process at once.
  virtual std::optional<int> finish_if_done() = 0;
};

// libFuzzer's loop never returns, and a process can enter it only once. Standard error goes to
// `log`.txt, and an input that crashes this process is saved beside it.
[[noreturn]] void run_libfuzzer(FuzzTarget& target, uint64_t seed, const Path& log);

}  // namespace gradiff
