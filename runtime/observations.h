#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/array.h"

namespace gradiff {

enum class Role : uint8_t {
  kValue,
  kGradient,
  // Left in a script's globals at its end. It may be the script's own measure of a difference.
  kLeftover,
  // A number, text or container of Python's that a compiled call changed.
  kState,
};

struct TensorObservation {
  // Unique within a run, and fit to be shown.
  std::string label;
  Role role = Role::kValue;
  // Of the program or script, or 0.
  int line = 0;
  // Nothing for `None`.
  std::optional<Array> array = {};
  // As PyTorch names it. Complex and 8-bit floats are held in another dtype.
  std::string dtype = {};
  bool requires_grad = false;
  // The label of an earlier tensor whose memory it overlaps.
  std::string aliases = {};
  // Set for a Python value, to show it. `array` then holds the number, or a hash of anything else.
  std::string text = {};

  bool is_python() const { return !text.empty(); }
};

// A piece of PyTorch's global state.
struct StateObservation {
  std::string name;
  // Python that reads it.
  std::string expression;
  std::string value;
};

struct Failure {
  enum class Kind : uint8_t {
    kException,
    kCrash,
    kHang,
    // The worker took more than `--memory` allows.
    kOutOfMemory,
    kUnsupported,
    // The machine or the GPU had none to give, which may be another process's doing.
    kNoMemoryLeft,
  };

  Kind kind = Kind::kException;
  // The exception's class, or the signal's name.
  std::string type = {};
  std::string message = {};
  int line = 0;
  // "file.py:function" where it was raised.
  std::string function = {};
  // The compiler says that it does not support the code, as `fullgraph` asks it to.
  bool declined = false;
  // The user's code raised it on purpose, as a failed `assert` does.
  bool own_check = false;
};

// A whole program, or one compiled call or backward pass of a script.
struct Step {
  std::string label;
  int line = 0;
  std::optional<Failure> failure = {};
  std::vector<TensorObservation> tensors = {};
  std::vector<StateObservation> state = {};
  // A digest of the random generators' state afterwards, or empty.
  std::string random_state = {};
  // False for a compiled call that ran no compiled graph.
  bool ran_graph = true;
};

struct Observations {
  // A crash or a hang is the failure of the last.
  std::vector<Step> steps;
  // Calls of compiled callables that returned, and how many of them ran only eager code.
  int calls = 0;
  int calls_without_graph = 0;
  bool hit_recompile_limit = false;
  int graphs_built = 0;
  // Spent inside PyTorch.
  double seconds = 0;
  // The compiler's lines that no earlier run in this process reached, as numbers.
  std::vector<uint32_t> new_lines = {};
  // Why there was no compiled call, or why the first one without a graph had none.
  std::string why_uncompiled = {};
  // What messages call this side, if not "eager" or "compiled".
  std::string side_name = {};

  const std::optional<Failure>& failure() const { return steps.back().failure; }
};

// "RuntimeError: the first line of its message".
std::string describe(const Failure& failure);

}  // namespace gradiff
