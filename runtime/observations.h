#pragma once

// What one run of a program or script produced. The oracles compare two runs' observations.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/array.h"

namespace gradiff {

enum class Role : uint8_t {
  kValue,
  kGradient,
  // A tensor that is left in a script's global variables when the script ends. It may be something
  // like `diff = compiled - eager`, in which the script measures rounding differences itself.
  kLeftover,
  // A Python value and not a tensor: a number, string or container that a compiled call changed.
  kState,
};

struct TensorObservation;

// A large tensor of a user's script is observed at some of its elements only, so that a real model
// fits in memory. This says which elements those are.
struct Sampling {
  // The shape of the whole tensor, and the flat index in it of each observed element.
  Shape shape;
  std::vector<int64_t> indices;
  // This many elements at the end were picked because the two runs differ most there. They can
  // show a single wrong element, but would distort a statistic of the whole tensor.
  size_t suspects = 0;
  // The eager run's values at the same elements, if the compiled run had a say in picking them.
  std::shared_ptr<const TensorObservation> eager = {};
};

struct TensorObservation {
  // The label names the tensor for the user, and is unique within a run.
  std::string label;
  Role role = Role::kValue;
  // The line of the program or script that produced the tensor, or 0 if it is unknown.
  int line = 0;
  // The tensor's values, or nothing if the value is `None`, as a missing gradient is.
  std::optional<Array> array = {};
  // The tensor's dtype as PyTorch names it. Complex and 8-bit float values are stored in another
  // dtype, so this can differ from the dtype of `array`.
  std::string dtype = {};
  bool requires_grad = false;
  // The label of an earlier tensor whose memory this one overlaps, or "" if there is none.
  std::string aliases = {};
  // If a Python value was observed instead of a tensor, this is how messages print it, and
  // otherwise it is empty. The field `array` then holds the value if it is a number, and a hash of
  // it if not.
  std::string text = {};
  // If this is set, `array` is a vector that holds only some of the tensor's elements.
  std::shared_ptr<const Sampling> sampling = {};

  bool is_python() const { return !text.empty(); }
  // The shape of the whole tensor, which must not be `None`.
  const Shape& shape() const { return sampling ? sampling->shape : array.value().type.shape; }
};

// One piece of PyTorch's global state, such as the grad mode, as it was after a program, or after
// one compiled call or backward pass of a script.
struct StateObservation {
  std::string name;
  // A Python expression that reads this piece of PyTorch's global state, for use in a repro.
  std::string expression;
  std::string value;
};

// Says why a run of a program or script did not finish, as with an exception, a crash or a hang.
struct Failure {
  enum class Kind : uint8_t {
    kException,
    kCrash,
    kHang,
    // The worker took more than `--memory` allows.
    kOutOfMemory,
    kUnsupported,
    // The machine or the GPU ran out of memory, which may be another process's fault.
    kNoMemoryLeft,
  };

  Kind kind = Kind::kException;
  // The name of the exception's class, or of the signal that killed the worker.
  std::string type = {};
  std::string message = {};
  int line = 0;
  // Where the exception was raised, as "file.py:function".
  std::string function = {};
  // Whether the compiler refused code that it does not support, as it must under `fullgraph`.
  bool declined = false;
  // Whether the user's code raised the exception on purpose, as a failed `assert` does.
  bool own_check = false;
  // The op that a third party's backend says it does not support, such as "aten.sin", or "".
  std::string declined_op = {};
  // The exception as Python would print it, without gradiff's own frames.
  std::string traceback = {};
};

// A call in which one of the user's custom ops does not do what it declares.
struct CustomOpFault {
  enum class Check : uint8_t { kWrites, kAliases, kFake, kBackward };

  Check check;
  // The name of the worker's Python function that makes the check.
  std::string function;
  std::string op;
  std::string message;
};

// A step is the unit of comparison: a whole program, or one compiled call or backward pass of a
// script.
struct Step {
  std::string label;
  int line = 0;
  std::optional<Failure> failure = {};
  std::vector<TensorObservation> tensors = {};
  std::vector<StateObservation> state = {};
  // A digest of the random generators' state after the step, or "" if none was taken.
  std::string random_state = {};
  // Whether the step ran a compiled graph. It is false for a compiled call that fell back to eager.
  bool ran_graph = true;
  // False if the step is known to have drawn no random number.
  bool drew_random = true;
};

// A line of PyTorch's source.
struct SourceLine {
  // The file's path from the folder that holds PyTorch, such as "torch/_inductor/ir.py".
  std::string file;
  int number = 0;
  // A hash of the file and the number, by which campaigns count and store lines.
  uint32_t id = 0;
};

struct Observations {
  // What was observed, in order: one entry for a program, or one for each compiled call and
  // backward pass of a script. If the run crashed or hung, the last entry holds that failure.
  std::vector<Step> steps;
  // How many calls of compiled functions returned, and how many of those ran only eager code.
  int calls = 0;
  int calls_without_graph = 0;
  bool hit_recompile_limit = false;
  int graphs_built = 0;
  // The number of ops that Dynamo's graphs ran. Only a replay of a captured call counts them.
  int ops_run = 0;
  // The time that the run spent inside PyTorch.
  double seconds = 0;
  // The lines of PyTorch's compiler that no earlier run in the same worker had reached, and all
  // lines that this run reached in the files of `Tracing::focus_files`.
  std::vector<SourceLine> lines = {};
  // The parts of the compiler that the run used, if `Target::skipped_parts` was set.
  std::vector<std::string> parts = {};
  // Explains why no compiled call was made, or why the first call that fell back to eager did so.
  std::string why_uncompiled = {};
  // What messages call this run, such as "native eager". If it is empty, they say "eager" or
  // "compiled".
  std::string side_name = {};
  // If this is set, the program was run no further, and `steps` holds one empty step.
  std::optional<CustomOpFault> custom_op_fault = {};

  const std::optional<Failure>& failure() const { return steps.back().failure; }
};

// Summarises a failure in one line, as in "RuntimeError: the first line of its message".
std::string describe(const Failure& failure);

}  // namespace gradiff
