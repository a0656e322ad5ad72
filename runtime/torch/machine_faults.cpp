#include "runtime/torch/machine_faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Throws if the failure's type or message shows a full disk or a missing part of the toolchain.
void require_sound_machine(const Failure& failure) {
  const auto says = [&](std::string_view text) {
    return failure.type == text || failure.message.find(text) != std::string::npos;
  };
  if (says("No space left on device")) {
    throw StorageError(
        "the disk that holds the compiler's caches is full; free some space, or point TMPDIR "
        "elsewhere");
  }
  constexpr std::array kBrokenToolchain{"InvalidCxxCompiler", "TritonMissing", "GPUTooOldForTriton",
                                        "Failed to find C compiler", "Python.h: No such file"};
  if (std::ranges::any_of(kBrokenToolchain, says)) {
    throw EnvironmentError(
        fmt::format("Inductor cannot compile here: {}\n{}", describe(failure), kToolchainRemedy));
  }
}

// Whether the failure may have come from building or loading Inductor's C++ code.
bool is_build_failure(const Failure& failure) {
  const auto is_raised_in = [&](const char* file) { return failure.function.starts_with(file); };
  const bool is_load_error = (failure.type == "ImportError" || failure.type == "OSError") &&
                             failure.message.find(".main.so") != std::string::npos;
  return is_load_error ||
         std::ranges::any_of(std::array{"cpp_builder.py:", "cpu_vec_isa.py:", "subprocess.py:"},
                             is_raised_in);
}

// If Inductor failed to build its C++ code, checks that the C++ compiler can build code that is
// known to be right, and throws EnvironmentError if it cannot. The check at start-up is not enough,
// because the compiler may break during a campaign, and a script may choose another one.
void require_working_compiler(Worker& worker, const Failure& failure, double timeout_seconds) {
  if (!is_build_failure(failure) || !worker.is_usable()) return;
  Json reply;
  const Json request{{"op", "validate"}, {"compiler", true}};
  if (worker.exchange(
          request, timeout_seconds, [](const Json&, std::string&) {}, reply))
    return;
  if (!reply.contains("error")) return;
  throw EnvironmentError(fmt::format("Inductor cannot compile here: {}\n{}",
                                     printable(reply.value("error", "")), kToolchainRemedy));
}

}  // namespace

void throw_if_machine_is_at_fault(Worker& worker, const Failure& failure, double timeout_seconds) {
  require_sound_machine(failure);
  require_working_compiler(worker, failure, timeout_seconds);
}

}  // namespace gradiff
