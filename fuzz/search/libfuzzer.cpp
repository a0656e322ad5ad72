// This file holds all the global state that libFuzzer's C interface forces on gradiff.
#include "fuzz/search/libfuzzer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace gradiff {
namespace {

constexpr size_t kLongestInput = 1U << 16U;

FuzzTarget* active_target = nullptr;

// The coverage counters through which gradiff gives feedback to libFuzzer. libFuzzer finds them by
// the section's name, zeroes them before each run, and reads them 8 bytes at a time.
__attribute__((section("__libfuzzer_extra_counters"), used, aligned(8)))
std::array<uint8_t, kCounters>
    counters;

std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

int run_one(const uint8_t* data, size_t size) {
  // libFuzzer 14 exits if none of its initial inputs sets a counter, so one is always set.
  counters[0] = 1;
  for (const uint32_t value : active_target->run(as_text(data, size))) counters.at(value) = 1;
  return 0;
}

size_t write_next_input(std::string_view parent, std::string_view donor, uint8_t* out,
                        size_t capacity, unsigned seed) {
  // A finished job exits here, in libFuzzer's mutator callback, because libFuzzer would report an
  // exit from the callback that runs an input as a crash.
  if (const std::optional<int> status = active_target->finish_if_done()) {
    std::fflush(nullptr);
    std::_Exit(*status);
  }
  const std::string input = active_target->next_input(parent, donor, seed);
  // If the program's text does not fit libFuzzer's buffer, return 0, which makes libFuzzer ask for
  // another input.
  return input.size() > capacity ? 0 : input.copy(reinterpret_cast<char*>(out), capacity);
}

}  // namespace
}  // namespace gradiff

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                   int (*callback)(const uint8_t*, size_t));

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  return gradiff::write_next_input(gradiff::as_text(data, size), {}, data, capacity, seed);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t capacity,
                                            unsigned seed) {
  return gradiff::write_next_input(gradiff::as_text(data, size),
                                   gradiff::as_text(other, other_size), out, capacity, seed);
}

void gradiff::run_libfuzzer(FuzzTarget& target, uint64_t seed, const Path& log) {
  active_target = &target;
  // libFuzzer seeds itself from the clock if its seed is 0, so seeds are mapped to start at 1.
  constexpr uint64_t kSeeds = 0x7ffffffe;
  std::vector<std::string> flags{
      "gradiff", fmt::format("-seed={}", seed % kSeeds + 1),
      fmt::format("-max_len={}", kLongestInput), "-len_control=0", "-mutate_depth=1",
      // A shorter text is not a better program, so libFuzzer must not prefer shorter inputs.
      "-reduce_inputs=0",
      // gradiff enforces its own time and memory limits and handles Unix signals itself, so these
      // flags turn off libFuzzer's limits and handlers.
      "-timeout=0", "-rss_limit_mb=0", "-report_slow_units=1000000", "-detect_leaks=0",
      "-handle_int=0", "-handle_term=0", "-handle_usr1=0", "-handle_usr2=0", "-verbosity=0",
      fmt::format("-artifact_prefix={}-", log.string())};
  std::vector<char*> pointers;
  pointers.reserve(flags.size() + 1);
  for (std::string& flag : flags) pointers.push_back(flag.data());
  pointers.push_back(nullptr);
  int count = static_cast<int>(flags.size());
  char** arguments = pointers.data();
  std::filesystem::create_directories(log.parent_path());
  ::dup2(::open((log.string() + ".txt").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666),
         STDERR_FILENO);
  LLVMFuzzerRunDriver(&count, &arguments, run_one);
  std::abort();
}
