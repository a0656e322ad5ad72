#pragma once

// The connection to libFuzzer, which keeps the corpus in memory and picks the programs to mutate.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace gradiff {

// The number of counters through which feedback reaches libFuzzer.
inline constexpr uint32_t kCounters = 3U << 16U;

// The callbacks that libFuzzer drives, none of which may throw. An input is a program's text, and
// libFuzzer keeps each input that sets a counter which no earlier input has set.
class FuzzTarget {
 public:
  virtual ~FuzzTarget() = default;

  // Runs an input and returns the counters to set, each of which is below `kCounters`.
  virtual std::vector<uint32_t> run(std::string_view input) = 0;
  // Makes the input to run next. `parent` is a kept input that may be mutated, and `donor` is a
  // second kept input that may be spliced into it, or empty.
  virtual std::string next_input(std::string_view parent, std::string_view donor,
                                 uint32_t seed) = 0;
  // libFuzzer calls this between runs. If it returns an exit status, the process ends at once.
  virtual std::optional<int> finish_if_done() = 0;
};

// libFuzzer's loop never returns, and a process can enter it only once. Standard error goes to
// `log`.txt, and an input that crashes this process is saved beside it.
[[noreturn]] void run_libfuzzer(FuzzTarget& target, uint64_t seed, const Path& log);

}  // namespace gradiff
