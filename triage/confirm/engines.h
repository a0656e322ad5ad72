#pragma once

// The engines that one command runs programs on, including those of other PyTorch versions.

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/engine_pool.h"
#include "triage/identify/known_causes.h"

namespace gradiff {

struct EngineOptions {
  TorchOptions torch;
  // `other_pythons` and `baseline` are Python interpreters with other PyTorch versions, on which
  // each divergence is also tried. The verdicts of `other_pythons` are only reported, while a
  // divergence that `baseline` shows too does not count as new.
  std::vector<std::string> other_pythons = {};
  std::string baseline = {};
  KnownCauses known = {};
  // If set, a backend that does not work on this machine is left out instead of being an error.
  bool skips_unusable_backends = false;
};

struct VersionVerdict {
  std::string torch;
  Verdict verdict;
  // True if this version diverges in another way than the version under test, for example by
  // raising an error instead of giving a wrong gradient.
  bool is_other_kind = false;

  // Whether this PyTorch version has the same bug. A version that could not run or judge the
  // program, or that fails in another way, has not shown that the bug is old.
  bool diverges() const { return verdict == Verdict::kDiverge && !is_other_kind; }
};

// Several threads may use one `Engines` at once.
class Engines {
 public:
  // Starts the engines that the targets need, and overwrites each target's device with the one (CPU
  // or CUDA) that the engines run on. Throws InputError and EnvironmentError.
  Engines(const EngineOptions& options, std::vector<Target>& targets,
          const std::function<void()>& on_wait = {});

  EnginePool& pool() { return pool_; }
  // Says for each backend that `skips_unusable_backends` removed from the targets why it did so.
  const std::vector<std::string>& skipped_backends() const { return skipped_backends_; }
  const KnownCauses& known() const { return options_.known; }

  // Runs the program on the baseline PyTorch and returns the verdict, or nothing if --baseline was
  // not given. `seen` is the program's judgement on the PyTorch under test.
  std::optional<VersionVerdict> on_baseline(const Program& program, const Target& target,
                                            const Judgement& seen);
  std::vector<VersionVerdict> on_other_versions(const Program& program, const Target& target);

  // Whether a known cause's repro diverges on the PyTorch under test. Each repro runs only once on
  // each backend, in a fresh process.
  bool repro_diverges(const Repro& repro, const Target& target);

 private:
  std::unique_ptr<EnginePool> start_beside(const std::string& python,
                                           const std::vector<Target>& targets);

  EngineOptions options_;
  EnginePool pool_;
  std::vector<std::string> skipped_backends_;
  std::unique_ptr<EnginePool> baseline_;
  std::vector<std::unique_ptr<EnginePool>> others_;
  std::mutex repro_mutex_;
  // The keys are a repro's text and a backend.
  std::map<std::pair<std::string, std::string>, bool> repro_diverges_;
};

}  // namespace gradiff
