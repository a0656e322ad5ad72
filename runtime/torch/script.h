#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/engine.h"
#include "runtime/torch/pytorch.h"
#include "runtime/torch/script_command.h"

namespace gradiff {

// A script is followed for this many compiled calls and backward passes, or until this much has
// been recorded, whichever comes first.
inline constexpr int kMostScriptSteps = 200;
inline constexpr uint64_t kMostScriptBytes = uint64_t{1} << 30U;

// How an experiment's compiled run departs from what the script asks for.
struct ScriptChanges {
  // Left out of each `torch.compile`: "mode", "dynamic" or a key of `options`.
  std::vector<std::string> dropped_compile_options = {};
  // After each step, all of its tensors get eager's values, and not only the gradients.
  bool replaces_results = false;
};

// A user's Python script. Each run is a fresh process.
class Script {
 public:
  struct OwnSetting {
    Setting setting;
    // Its value if the script had left it alone.
    std::string stock;
  };

  // What the first eager run showed, beyond its observations.
  struct Facts {
    // Those that it names, with "" for a callable.
    std::vector<std::string> backends;
    // Its other arguments of `torch.compile`, as ScriptChanges names them, with their values.
    std::map<std::string, std::string> compile_options;
    std::vector<OwnSetting> own_settings;
    // The names, attributes and keyword arguments in the user's source files.
    std::vector<std::string> identifiers;
    // Each distinct autocast under which a backward ran: "off" or "cpu torch.bfloat16".
    std::vector<std::string> backward_contexts;
    // The type of a tensor that a compiled call returned, and whose values cannot be read.
    std::string unreadable_type;
    // The environment variables that it sets for PyTorch before importing it. If there are any,
    // the run ended there, and only `stock_settings` is set besides.
    std::map<std::string, std::string> variables;
    std::map<std::string, std::string> stock_settings;
    // Whether a compiled call draws random numbers.
    bool draws = false;
    bool adds_hooks = false;
    // Whether it turns tensors into Python numbers, as `item()` does.
    bool reads_numbers = false;
    bool reads_numbers_in_call = false;
    bool uses_gpu = false;
    bool stopped_at_limit = false;
    uint64_t memory_bytes = 0;
  };

  Script(PyTorch& torch, ScriptCommand command) : torch_(torch), command_(std::move(command)) {}

  // The eager run, which every later run takes its state from. It must come first. Throws
  // InputError if the script has a syntax error or the module does not exist.
  Observations record();
  // A target's empty backend leaves the script's own.
  std::unique_ptr<Trial> trial(const Target& target, const ScriptChanges& changes = {});

  const ScriptCommand& command() const { return command_; }
  const Facts& facts() const { return facts_; }
  // The script's own calls of `assert_close` that failed in the latest compiled run, and not in
  // eager.
  const std::vector<Failure>& failed_comparisons() const { return failed_comparisons_; }

  // Told what is under way, as a phrase.
  std::function<void(const std::string&)> on_progress;

 private:
  class ScriptTrial;

  Json request(const Target& target, const ScriptChanges& changes, Side side) const;
  std::function<void(const Json&)> progress(std::string run) const;
  std::function<void()> input_reader() const;
  void read_facts(const Json& done);

  PyTorch& torch_;
  ScriptCommand command_;
  TemporaryFolder trace_;
  Facts facts_;
  int steps_ = kMostScriptSteps;
  // Positions among the script's calls of `assert_close`.
  std::vector<int> failing_in_eager_;
  std::vector<Failure> failed_comparisons_;
};

}  // namespace gradiff
