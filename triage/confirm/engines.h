#pragma once

#include "runtime/engine_pool.h"
#include "triage/explain/known_causes.h"

namespace gradiff {

struct EngineOptions {
  TorchOptions torch;
  // Further Pythons to try each divergence on, and the one to hold it against, if any.
  std::vector<std::string> other_pythons = {};
  std::string baseline = {};
  KnownCauses known = {};
};

struct VersionVerdict {
  std::string torch;
  Verdict verdict;
  // It diverges, but in another way than the version under test, as by raising an error where that
  // one gives a wrong gradient.
  bool is_other_kind = false;

  // Whether it has the same bug. A version that could not run or judge the program, or that fails
  // in another way, has not shown that the bug is old.
  bool diverges() const { return verdict == Verdict::kDiverge && !is_other_kind; }
};

// All that a command runs programs on. Several threads may use it.
class Engines {
 public:
  // Starts what the targets need, gives them its device and prepares them. Throws InputError and
  // EnvironmentError.
  Engines(const EngineOptions& options, std::vector<Target>& targets,
          const std::function<void()>& on_wait = {});

  EnginePool& pool() { return pool_; }
  const KnownCauses& known() const { return options_.known; }
  const std::string& python() const { return options_.torch.python; }

  // Empty if --baseline was not given. `seen` is the judgement on the version under test.
  std::optional<VersionVerdict> on_baseline(const Program& program, const Target& target,
                                            const Judgement& seen);
  std::vector<VersionVerdict> on_other_versions(const Program& program, const Target& target);

 private:
  std::unique_ptr<EnginePool> start_beside(const std::string& python,
                                           const std::vector<Target>& targets);

  EngineOptions options_;
  EnginePool pool_;
  std::unique_ptr<EnginePool> baseline_;
  std::vector<std::unique_ptr<EnginePool>> others_;
};

}  // namespace gradiff
