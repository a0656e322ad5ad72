#pragma once

// The interface through which the oracles run a program, whether on PyTorch or on a native engine.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "program/ir/program.h"
#include "program/target/target.h"
#include "runtime/observations.h"

namespace gradiff {

enum class Side : uint8_t { kEager, kCompiled };

// Asks for the float64 runs numbered from `first_run` up to, but excluding, `end_run`. Run 0 is
// plain eager in float64, and each later run adds its own simulated rounding errors.
struct Float64Request {
  int first_run = 0;
  int end_run = 0;
  std::vector<std::string> labels;
  // This listener is told a tensor's label and an op's name when the float64 runs could not
  // simulate the rounding of that op. The tensor's envelope may then be too narrow.
  std::function<void(const std::string& label, const std::string& op)> on_unfollowed = {};
};

// A callback that receives the values of the tensor named `label` from the float64 run numbered
// `run`. Each tensor's runs arrive in increasing order.
using Float64Sink = std::function<void(const std::string& label, int run, std::span<const double>)>;

// A trial is one program with one set of inputs, or one script, ready to be run and judged. Its
// methods may throw Interrupted and EnvironmentError. Anything that the code under test does, even
// a crash, is returned as an observation instead.
class Trial {
 public:
  virtual ~Trial() = default;
  virtual Observations run(Side side) = 0;
  // Makes the requested float64 runs and passes their values to `sink`. Returns the failure, if the
  // runs could not be made.
  virtual std::optional<Failure> run_in_float64(const Float64Request& request,
                                                const Float64Sink& sink) = 0;
};

// Asks an engine to report which lines of PyTorch's compiler its compiled runs reach.
struct Tracing {
  // A line in one of these files is reported by every run that reaches it, and not only the first.
  std::vector<std::string> focus_files = {};
};

// An engine turns programs into trials. It may reuse one trial's compiled code for later trials
// that differ only in their inputs.
class Engine {
 public:
  virtual ~Engine() = default;
  // Makes a trial that runs `program` on `target`. The program must pass the checker, and the trial
  // must not outlive the engine.
  virtual std::unique_ptr<Trial> prepare(const Program& program, const Target& target) = 0;
  // Makes the next trial compile from scratch, even if its program is the same as the last one's.
  virtual void discard_compiled_code() = 0;
  // Discards the worker process and its caches, so that earlier trials cannot affect the next one.
  virtual void restart() = 0;
};

}  // namespace gradiff
