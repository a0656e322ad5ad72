// All the global state that libFuzzer's C interface forces.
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

// libFuzzer finds this by its section, zeroes it before each run and reads it in 8-byte words.
__attribute__((section("__libfuzzer_extra_counters"), used, aligned(8)))
std::array<uint8_t, kCounters>
    counters;

std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

int run_one(const uint8_t* data, size_t size) {
  // Version 14 exits if no first input gives a feature.
  counters[0] = 1;
  for (const uint32_t value : active_target->run(as_text(data, size))) counters.at(value) = 1;
  return 0;
}

size_t vary(std::string_view input, std::string_view other, uint8_t* out, size_t capacity,
            unsigned seed) {
  // Here, and not within a run, where libFuzzer would take an exit for a crash.
  if (const std::optional<int> status = active_target->finish_if_done()) {
    std::fflush(nullptr);
    std::_Exit(*status);
  }
  const std::string varied = active_target->vary(input, other, seed);
  // 0 makes libFuzzer ask again.
  return varied.size() > capacity ? 0 : varied.copy(reinterpret_cast<char*>(out), capacity);
}

}  // namespace
}  // namespace gradiff

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                   int (*callback)(const uint8_t*, size_t));

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  return gradiff::vary(gradiff::as_text(data, size), {}, data, capacity, seed);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t capacity,
                                            unsigned seed) {
  return gradiff::vary(gradiff::as_text(data, size), gradiff::as_text(other, other_size), out,
                       capacity, seed);
}

void gradiff::run_libfuzzer(FuzzTarget& target, uint64_t seed, const Path& log) {
  active_target = &target;
  // To libFuzzer, seed 0 means the time.
  constexpr uint64_t kSeeds = 0x7ffffffe;
  std::vector<std::string> flags{
      "gradiff", fmt::format("-seed={}", seed % kSeeds + 1),
      fmt::format("-max_len={}", kLongestInput), "-len_control=0", "-mutate_depth=1",
      // A shorter text is not a better program.
      "-reduce_inputs=0",
      // Limits, signals and files are the campaign's business.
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
