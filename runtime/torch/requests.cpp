#include "runtime/torch/requests.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "runtime/torch/replies.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Throws if the failure is the machine's, and would be taken for the compiler's.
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

// Whether it may have come from building or loading Inductor's C++ code.
bool is_build_failure(const Failure& failure) {
  const auto is_raised_in = [&](const char* file) { return failure.function.starts_with(file); };
  const bool is_load_error = (failure.type == "ImportError" || failure.type == "OSError") &&
                             failure.message.find(".main.so") != std::string::npos;
  return is_load_error ||
         std::ranges::any_of(std::array{"cpp_builder.py:", "cpu_vec_isa.py:", "subprocess.py:"},
                             is_raised_in);
}

// A compiler may break after the start, or a script may choose its own. Only if it can still build
// code that is known to be right is the failure that of the code that Inductor generated.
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

// The interpreter is slow and follows raw pointers, so it may be why the worker hung or died.
Failure blamed_on_interpreter(const Failure& failure) {
  const std::string what = failure.kind == Failure::Kind::kCrash ? failure.type : failure.message;
  return {Failure::Kind::kUnsupported, "",
          "the compiled run did not finish, perhaps because of Triton's interpreter: " + what};
}

}  // namespace

Observations observe(Worker& worker, const Json& request, double timeout_seconds, Json& done,
                     const StepListener& on_step) {
  Observations observed;
  const auto listen = [&](const Json& message, std::string& payload) {
    read_observation(message, payload, observed);
    if (on_step && message["type"] == "step") on_step(message);
  };
  if (auto failure = worker.exchange(request, timeout_seconds, listen, done)) {
    const bool is_interpreted =
        !request.at("interpreter").is_null() && request["side"] == "compiled";
    if (is_interpreted && failure->kind != Failure::Kind::kNoMemoryLeft)
      failure = blamed_on_interpreter(*failure);
    observed.steps.push_back({"the run", 0, std::move(failure)});
    done = Json::object();
  }
  if (done.contains("syntax_error")) return observed;
  read_summary(done, observed);
  if (observed.failure()) {
    require_sound_machine(*observed.failure());
    require_working_compiler(worker, *observed.failure(), timeout_seconds);
  }
  return observed;
}

std::optional<Failure> collect_float64_runs(Worker& worker, Json request,
                                            const Float64Request& runs, double timeout_seconds,
                                            const Float64Sink& sink, const StepListener& on_step) {
  request.update(
      {{"side", "float64"}, {"runs", {runs.first_run, runs.end_run}}, {"labels", runs.labels}});
  std::optional<Failure> raised;
  size_t received = 0;
  const auto listen = [&](const Json& message, std::string& payload) {
    if (auto failure = read_float64_run(message, payload, runs, sink)) raised = std::move(failure);
    if (message["type"] != "step") return void(++received);
    if (on_step) on_step(message);
  };
  Json done;
  if (auto failure = worker.exchange(request, timeout_seconds, listen, done)) return failure;
  if (received == runs.labels.size()) return std::nullopt;
  return raised.value_or(Failure{.message = "it took another path than the eager run"});
}

const char* name_of(Side side) { return side == Side::kEager ? "eager" : "compiled"; }

Json backend_fields(const Target& target, int64_t block_sizes) {
  return {{"backend", name_in_torch(target.backend)},
          {"interpreter", target.is_interpreted() ? Json{{"block_sizes", block_sizes}} : Json()}};
}

Json to_json(const std::vector<Setting>& settings) {
  Json list = Json::array();
  for (const Setting& setting : settings)
    list.push_back({{"name", setting.name}, {"value", setting.value}});
  return list;
}

}  // namespace gradiff
