#include "runtime/torch/diagnosis.h"

#include <nlohmann/json.hpp>

#include "runtime/torch/process/worker.h"

namespace gradiff {
namespace {

std::string run_diagnosis(PyTorch& torch, const Json& request) {
  // PyTorch's debugging tools compile the repro, so they get this many times the eager run's
  // timeout, as any compiled run does.
  constexpr double kSlowFactor = 3;
  Json done;
  const auto failure = Worker(torch).exchange(
      request, kSlowFactor * torch.options().timeout_seconds, [](const Json&, std::string&) {},
      done);
  return failure ? "" : done.value("text", "");
}

}  // namespace

std::string compiler_logs(PyTorch& torch, const std::string& repro, bool quick_build) {
  return run_diagnosis(torch, {{"op", "logs"}, {"repro", repro}, {"quick_build", quick_build}});
}

std::string bisect(PyTorch& torch, const std::string& repro, const std::string& backend,
                   bool quick_build) {
  return run_diagnosis(torch, {{"op", "bisect"},
                               {"repro", repro},
                               {"backend", name_in_torch(backend)},
                               {"quick_build", quick_build}});
}

}  // namespace gradiff
