#pragma once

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

// Run 0 is eager in float64. Each later one adds its own rounding noise.
struct Float64Request {
  int first_run = 0;
  int end_run = 0;
  std::vector<std::string> labels;
  // Told of a tensor whose runs lack some of the rounding, with the op that they could not follow.
  std::function<void(const std::string& label, const std::string& op)> on_unfollowed = {};
};

// Gets one tensor's values in one run. For each label, runs come in order.
using Float64Sink = std::function<void(const std::string& label, int run, std::span<const double>)>;

// One program on one set of inputs, or one script: all that the oracles need to judge it.
// Its methods throw Interrupted and EnvironmentError, but whatever the code under test does, a
// crash included, is an observation.
class Trial {
 public:
  virtual ~Trial() = default;
  virtual Observations run(Side side) = 0;
  // Returns what went wrong, if the runs could not be made.
  virtual std::optional<Failure> run_in_float64(const Float64Request& request,
                                                const Float64Sink& sink) = 0;
};

// Runs programs. What it compiles for one trial may serve later ones that differ only in their
// inputs.
class Engine {
 public:
  virtual ~Engine() = default;
  // `program` must pass `check`. The trial must not outlive the engine.
  virtual std::unique_ptr<Trial> prepare(const Program& program, const Target& target) = 0;
  // The next trial is compiled anew.
  virtual void forget() = 0;
  // The next trial sees no trace of earlier ones, in the process or in any cache.
  virtual void restart() = 0;
};

}  // namespace gradiff
