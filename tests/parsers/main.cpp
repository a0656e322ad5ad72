// Runs libFuzzer on one of gradiff's own parsers. scripts/fuzz-parser runs it with seed inputs.
// Usage: parser_fuzzer programs|replies|findings|catalogue [LIBFUZZER FLAGS...] [FOLDERS...]
#include <cstdint>
#include <cstdio>
#include <map>

#include "targets.h"

namespace {

constexpr size_t kCounters = 1U << 18U;

// The counters are not a std::array, because its member functions may be instrumented and would
// then call the coverage hook recursively.
__attribute__((section("__libfuzzer_extra_counters"), used, aligned(8)))
uint8_t counters[kCounters];

void (*target)(std::string_view) = nullptr;

int run_one(const uint8_t* data, size_t size) {
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                   int (*callback)(const uint8_t*, size_t));

// Counts one executed basic block for libFuzzer. g++'s `-fsanitize-coverage=trace-pc` inserts calls
// to `__sanitizer_cov_trace_pc`, but libFuzzer's version of that function aborts. The linker's
// `--wrap` option therefore redirects the calls here.
extern "C" __attribute__((no_sanitize("address", "undefined"))) void
__wrap___sanitizer_cov_trace_pc() {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                           reinterpret_cast<uintptr_t>(&run_one);
  ++counters[offset / 4 % kCounters];
}

int main(int argc, char** argv) {
  const std::map<std::string_view, decltype(target)> targets{
      {"programs", gradiff::fuzz_programs},
      {"replies", gradiff::fuzz_replies},
      {"findings", gradiff::fuzz_findings},
      {"catalogue", gradiff::fuzz_catalogue}};
  if (argc < 2 || !targets.contains(argv[1])) {
    std::fputs("usage: parser_fuzzer programs|replies|findings|catalogue [LIBFUZZER FLAGS...]\n",
               stderr);
    return 2;
  }
  target = targets.at(argv[1]);
  argv[1] = argv[0];
  --argc;
  ++argv;
  return LLVMFuzzerRunDriver(&argc, &argv, run_one);
}
