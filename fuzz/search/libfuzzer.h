#pragma once

// The connection to libFuzzer, which keeps the corpus in memory and picks the programs to mutate.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace gradiff {

// The number of coverage counters that gradiff can set to tell libFuzzer what a program reached.
inline constexpr uint32_t kCounters = 3U << 16U;

// The callbacks that libFuzzer drives, none of which may throw. An input is a program's text, and
// libFuzzer keeps each input that sets a counter which no earlier input has set.
class FuzzTarget {
 public:
  virtual ~FuzzTarget() = default;

  // Runs an input, and returns the indices of the coverage counters to set for it. Each index is
  // below `kCounters`.
  virtual std::vector<uint32_t> run(std::string_view input) = 0;
  // Returns the text of the program to run next. `parent` is a program from libFuzzer's corpus that
  // may be mutated. `donor` is empty, or is a second such program that may be spliced into
  // `parent`.
  virtual std::string next_input(std::string_view parent, std::string_view donor,
                                 uint32_t seed) = 0;
  // libFuzzer calls this between runs. If it returns an exit status, the process ends at once.
  virtual std::optional<int> finish_if_done() = 0;
};

// Runs libFuzzer's loop on `target`. The loop never returns, and a process can enter it only once.
// Standard error goes to the file `log` + ".txt", and an input that crashes this process is saved
// beside that file.
[[noreturn]] void run_libfuzzer(FuzzTarget& target, uint64_t seed, const Path& log);

}  // namespace gradiff
