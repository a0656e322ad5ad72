#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/engine.h"
#include "runtime/torch/pytorch.h"

namespace gradiff {

// A script is followed for this many compiled calls and backward passes, or until this much has
// been recorded, whichever comes first.
inline constexpr int kMostScriptSteps = 200;
inline constexpr uint64_t kMostScriptBytes = uint64_t{1} << 30U;

// Throws InputError if the file cannot be read.
void require_script(const Path& path);

// A user's Python script. Each run is a fresh process.
class Script {
 public:
  // What the first eager run showed, beyond its observations.
  struct Facts {
    // Those that it names, with "" for a callable.
    std::vector<std::string> backends;
    // Each distinct autocast under which a backward ran: "off" or "cpu torch.bfloat16".
    std::vector<std::string> backward_contexts;
    // Whether a compiled call draws random numbers.
    bool draws = false;
    bool uses_gpu = false;
    bool stopped_at_limit = false;
    uint64_t memory_bytes = 0;
  };

  Script(PyTorch& torch, Path path, std::vector<std::string> arguments);

  // The eager run, which every later run takes its state from. It must come first. Throws
  // InputError if the script has a syntax error.
  Observations record();
  // A target's empty backend leaves the script's own.
  std::unique_ptr<Trial> trial(const Target& target);

  const Facts& facts() const { return facts_; }
  // The lines at which the script's own `assert_close` failed, in the latest compiled run.
  const std::vector<int>& failed_comparisons() const { return failed_comparisons_; }

  // Told which run is under way and how many steps it has made.
  std::function<void(const std::string& run, int steps)> on_progress;

 private:
  class ScriptTrial;

  Json request(const Target& target, Side side) const;
  std::function<void(const Json&)> progress(std::string run) const;

  PyTorch& torch_;
  Path path_;
  std::vector<std::string> arguments_;
  TemporaryFolder trace_;
  Facts facts_;
  int steps_ = kMostScriptSteps;
  std::vector<int> failed_comparisons_;
};

}  // namespace gradiff
