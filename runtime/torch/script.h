#pragma once

// Runs a user's Python script for `gradiff check`, once eagerly and then compiled or in float64.

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/engine.h"
#include "runtime/torch/pytorch.h"
#include "runtime/torch/replay/replayer.h"
#include "runtime/torch/script_command.h"

namespace gradiff {

class Worker;

// A script is stopped after this many compiled calls and backward passes, or once this many bytes
// have been recorded, whichever comes first.
inline constexpr int kMostScriptSteps = 200;
inline constexpr uint64_t kMostScriptBytes = uint64_t{1} << 30U;

// Changes to the way in which a script's compiled run is made. Triage tries them to find out what
// causes a divergence.
struct ScriptChanges {
  // Arguments to drop from every `torch.compile` call: "mode", "dynamic" or a key of `options`.
  std::vector<std::string> dropped_compile_options = {};
  // Whether every result of a compiled call or backward pass is afterwards overwritten with the
  // eager run's value, so that rounding differences cannot build up. If false, that is done only
  // for gradients, and for the tensors changed by a call that updates parameters.
  bool replaces_results = false;
};

// A compiled run of a script, whose worker stays alive to replay some of the run's calls.
struct CapturedRun {
  Observations observed = {};
  std::vector<CapturedCall> calls = {};
  // Whether the run's graphs have a custom op that the user's own code defines.
  bool has_custom_ops = false;
  std::unique_ptr<Replayer> replayer = {};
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

  // What gradiff learned about the script from its first eager run, such as the backends and
  // settings that it uses. The tensors that the run produced are kept elsewhere.
  struct Facts {
    // The backends that the script passes to `torch.compile`, with "" for a callable backend.
    std::vector<std::string> backends;
    // The options that the script passes to `torch.compile`, with their values. Each key is "mode",
    // "dynamic" or a key of the `options` argument.
    std::map<std::string, std::string> compile_options;
    std::vector<OwnSetting> own_settings;
    // Every variable name, attribute name and keyword argument name that occurs in the user's
    // source files.
    std::vector<std::string> identifiers;
    // The distinct autocast states under which a backward ran, such as "off" or "cpu
    // torch.bfloat16".
    std::vector<std::string> backward_contexts;
    // If a compiled call returned a tensor whose values cannot be read, this names its Python type.
    std::string unreadable_type;
    // The environment variables that the script sets for PyTorch before importing it. If there are
    // any, the run was stopped at that import, and of the other fields only `stock_settings` is
    // filled.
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

  // Runs the script eagerly for the first time, and saves the values that later runs restore, so it
  // must be called before any other run. Throws InputError if the script has a syntax error, or if
  // the module named with `-m` does not exist.
  Observations record();
  // Makes a trial of the script. If the target's backend is empty, the script's own backend is
  // used.
  std::unique_ptr<Trial> trial(const Target& target, const ScriptChanges& changes = {});
  // Runs the script compiled, and captures the first call of each compiled function in each mode.
  // This run picks the elements at which all later runs report large tensors. With `last_step`, it
  // picks none, stops after that step, and captures the calls just before it instead.
  CapturedRun capture(const Target& target, const ScriptChanges& changes,
                      std::optional<size_t> last_step = {});

  const ScriptCommand& command() const { return command_; }
  const Facts& facts() const { return facts_; }
  // Lists the script's own `assert_close` calls that failed in the latest compiled run but passed
  // in eager.
  const std::vector<Failure>& failed_comparisons() const { return failed_comparisons_; }

  // This listener gets a short phrase, such as "eager run, 3 steps done", as the runs proceed.
  std::function<void(const std::string&)> on_progress = [](const std::string&) {};

 private:
  class ScriptTrial;

  Json request(const Target& target, const ScriptChanges& changes, Side side) const;
  std::function<void(const Json&)> progress(std::string run) const;
  std::function<void()> input_reader() const;
  Observations observe_compiled(Worker& worker, const Json& request, const Target& target,
                                Json& done);
  double timeout(bool is_slow) const;
  void read_facts(const Json& done);

  PyTorch& torch_;
  ScriptCommand command_;
  TemporaryFolder trace_;
  Facts facts_;
  int steps_ = kMostScriptSteps;
  // The script's own `assert_close` calls that failed in the eager run. Each is identified by its
  // position in the sequence of all such calls that the run made.
  std::vector<int> failing_in_eager_;
  std::vector<Failure> failed_comparisons_;
};

}  // namespace gradiff
