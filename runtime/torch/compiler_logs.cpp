#include "runtime/torch/compiler_logs.h"

#include <nlohmann/json.hpp>

#include "runtime/torch/process/worker.h"

namespace gradiff {

std::string compiler_logs(PyTorch& torch, const std::string& repro, bool quick_build) {
  // The repro compiles, so it gets this many times the eager run's timeout, as any compiled run
  // does.
  constexpr double kTimesTheTimeout = 3;
  Json done;
  const auto failure = Worker(torch).exchange(
      {{"op", "logs"}, {"repro", repro}, {"quick_build", quick_build}},
      kTimesTheTimeout * torch.options().timeout_seconds, [](const Json&, std::string&) {}, done);
  return failure ? "" : done.value("text", "");
}

}  // namespace gradiff
