#pragma once

// Runs a user's Python script for `gradiff check`, once eagerly and then compiled or in float64.

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/engine.h"
#include "runtime/torch/pytorch.h"
#include "runtime/torch/script_command.h"

namespace gradiff {

// A script is stopped after this many compiled calls and backward passes, or once this many bytes
// have been recorded, whichever comes first.
inline constexpr int kMostScriptSteps = 200;
inline constexpr uint64_t kMostScriptBytes = uint64_t{1} << 30U;

// The ways in which an experiment's compiled run departs from what the script asks for.
struct ScriptChanges {
  // Arguments to drop from every `torch.compile` call: "mode", "dynamic" or a key of `options`.
  std::vector<std::string> dropped_compile_options = {};
  // Whether all of a step's tensors are overwritten with eager's values after the step. Otherwise
  // only the gradients are.
  bool replaces_results = false;
};

// A user's Python script. Every run of it uses a fresh worker process.
class Script {
 public:
  // A PyTorch setting that the script itself changes.
  struct OwnSetting {
    Setting setting;
    // The value that the setting would have if the script had left it alone.
    std::string stock;
  };

  // What the first eager run showed about the script, apart from its observations.
  struct Facts {
    // The backends that the script passes to `torch.compile`, with "" for a callable backend.
    std::vector<std::string> backends;
    // The script's other `torch.compile` arguments and their values, named as in ScriptChanges.
    std::map<std::string, std::string> compile_options;
    std::vector<OwnSetting> own_settings;
    // The names, attributes and keyword arguments in the user's source files.
    std::vector<std::string> identifiers;
    // The distinct autocast states under which a backward ran, such as "off" or "cpu
    // torch.bfloat16".
    std::vector<std::string> backward_contexts;
    // If a compiled call returned a tensor whose values cannot be read, this names its Python type.
    std::string unreadable_type;
    // The environment variables that the script sets for PyTorch before importing it. If there are
    // any, the run ended at that import, and `stock_settings` is the only other fact that is set.
    std::map<std::string, std::string> variables;
    std::map<std::string, std::string> stock_settings;
    // Whether a compiled call draws random numbers.
    bool draws = false;
    bool adds_hooks = false;
    // Whether the script turns tensors into Python numbers, as `item()` does, and whether it does
    // so inside a compiled call.
    bool reads_numbers = false;
    bool reads_numbers_in_call = false;
    bool uses_gpu = false;
    bool stopped_at_limit = false;
    uint64_t memory_bytes = 0;
  };

  Script(PyTorch& torch, ScriptCommand command) : torch_(torch), command_(std::move(command)) {}

  // Makes the first eager run, and records the state that later runs replay, so it must come before
  // them. Throws InputError if the script has a syntax error or the module does not exist.
  Observations record();
  // Makes a trial of the script. If the target's backend is empty, the script's own backend is
  // used.
  std::unique_ptr<Trial> trial(const Target& target, const ScriptChanges& changes = {});

  const ScriptCommand& command() const { return command_; }
  const Facts& facts() const { return facts_; }
  // Lists the script's own `assert_close` calls that failed in the latest compiled run but passed
  // in eager.
  const std::vector<Failure>& failed_comparisons() const { return failed_comparisons_; }

  // This listener gets a short phrase, such as "eager run, 3 steps done", as the runs proceed.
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
  // The script's `assert_close` calls that failed in eager, each by its position among all such
  // calls.
  std::vector<int> failing_in_eager_;
  std::vector<Failure> failed_comparisons_;
};

}  // namespace gradiff
