#pragma once

// Replays compiled calls that a Python process has captured: whole, with a changed compiler, or cut
// into pieces. gradiff_worker/replay/server.py is the other end.

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/engine.h"
#include "runtime/torch/process/channel.h"

namespace gradiff {

// A replay could not be made. That says nothing about the compiler under test.
class ReplayError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The number by which the Python process knows a call or a piece.
enum class SubjectId : int {};

// A place in the user's model.
struct ModelPlace {
  // The innermost module, by its name in `named_modules()`. The model itself has the name "".
  std::optional<std::string> module = {};
  std::string module_type = {};
  // This is empty if the place is a whole function.
  std::string op = {};
  std::string file = {};
  int line = 0;
  std::string function = {};
};

struct CapturedCall {
  SubjectId id;
  std::string name;
  ModelPlace place;
  // The number of elements in the call's arguments, weights and buffers.
  uint64_t elements = 0;
  // The number of ops that its graphs ran.
  int ops = 0;
  // Which of a script's steps the call was, and which was the backward pass through it.
  size_t step = 0;
  std::optional<size_t> backward_step = {};
};

struct GraphOp {
  ModelPlace place;
  uint64_t result_bytes = 0;
  bool is_under_autocast = false;
  bool is_in_checkpoint = false;
};

// Ops are numbered in the order in which a call runs them, over all its graphs.
struct OpRange {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  bool operator==(const OpRange&) const = default;
};

// A piece is a range of ops that was compiled by itself, and fed eager's values and gradients.
struct Piece {
  SubjectId id;
  OpRange ops;
};

struct CutOptions {
  bool quick_build = false;
  // PyTorch compiles a backward pass under the forward's autocast, so an op that computes in
  // float32 inside, as attention may, gets a backward in half precision. If this is true, the ops
  // that run under autocast are compiled without that assumption, so that it is not taken for their
  // fault.
  bool allows_half_backward = false;
};

struct Cut {
  // The pieces whose compiled results are not bit for bit eager's.
  std::vector<Piece> differing;
  // The number of ops that could not be run apart from their graph.
  int untested = 0;
};

// A module or a function for `torch.compiler.disable`.
struct Exclusion {
  // For a module: its name, the user's variable for the model that has it, if any, and its Python
  // id.
  std::string module = {};
  std::string owner = {};
  uint64_t identity = 0;
  // For a function: its name, and where it is defined.
  std::string function = {};
  std::string file = {};
  int line = 0;
  // Whether the user passes `fullgraph=True`, which forbids leaving anything out.
  bool breaks_fullgraph = false;
};

// Changes to the way in which the user compiled a call.
struct CompilerChange {
  std::string backend = {};
  std::vector<Setting> settings = {};
  // Each is "mode", "dynamic" or a key of `torch.compile`'s `options`.
  std::vector<std::string> dropped_options = {};
  std::optional<Exclusion> excluded = {};
};

struct PlacedCustomOpFault {
  CustomOpFault fault;
  // The faulty part of the op, such as "fake kernel", and where that is defined.
  std::string part;
  ModelPlace place;
};

// The inputs with which a piece is written as a program.
enum class ProgramInputs { kSeeded, kSeededInFloat32, kReal };

// Every method throws ReplayError if the Python process reports an error or has died.
class Replayer {
 public:
  using Listener = std::function<void(const Json& message, std::string& payload)>;
  // Sends a request and passes each reply to the listener, as `Worker::exchange` does.
  using Exchange = std::function<std::optional<Failure>(const Json&, const Listener&, Json& done)>;

  explicit Replayer(Exchange exchange) : exchange_(std::move(exchange)) {}

  // The trial's first eager and compiled runs pick the elements at which large tensors are
  // compared. Its float64 runs below the number `light_runs` use a quicker model of noise.
  std::unique_ptr<Trial> trial(SubjectId subject, int light_runs);
  // Makes one compiled run, and observes the elements that an earlier trial picked.
  Observations run_compiled(SubjectId subject);
  // Frees the memory of calls or pieces that are no longer needed.
  void forget(const std::vector<SubjectId>& subjects);

  // Each of these three returns a call that is compiled in another way. The second runs Dynamo's
  // graphs eagerly. The third does too, but adds the errors that a compiled piece made.
  SubjectId vary(SubjectId call, const CompilerChange& change);
  SubjectId without_backend(SubjectId call);
  SubjectId with_errors_of(SubjectId call, const Piece& piece);

  std::vector<GraphOp> ops(SubjectId call);
  // Compiles all the ranges in one graph, in which none of them feeds another.
  Cut cut(SubjectId call, const std::vector<OpRange>& ranges, CutOptions options);
  // Compiles a piece again, in a graph that has nothing else.
  Cut compile_alone(SubjectId call, const Piece& piece, const CompilerChange& change);
  // Returns the op that computes the piece's result of this label, or gets its gradient.
  int op_behind(const Piece& piece, const std::string& label);
  // Returns the text of a program that does what the piece does, or nothing if there is none.
  std::string program_text(const Piece& piece, ProgramInputs inputs);

  // Captures the calls that `call` makes to modules. They are compiled by Dynamo alone.
  std::vector<CapturedCall> calls_of_submodules(SubjectId call);
  // Returns the first op in Dynamo's graphs that computes a tensor which eager never does.
  std::optional<int> first_op_unlike_eager(SubjectId call);
  // Lists what could be left out of `call` to avoid an op of `inner`, or all of `inner`, the
  // smallest first. `inner` is `call` itself or the call of one of its submodules.
  std::vector<Exclusion> exclusions(SubjectId call, SubjectId inner, std::optional<int> op);
  std::optional<PlacedCustomOpFault> check_custom_ops(SubjectId call);
  // Returns the source of a Python module that defines the call's backend as `backend`, or "" if
  // the backend is not the user's own or cannot be taken out of their code.
  std::string source_of_backend(SubjectId call);

 private:
  class ReplayTrial;

  Json ask(const char* action, SubjectId subject, Json fields, const Listener& listen = {});
  Observations observe(SubjectId subject, Side side, bool picks_samples);

  Exchange exchange_;
  std::string death_;
};

// Reads a description that `ReplayServer.add` made. Throws Json::exception.
CapturedCall read_captured_call(const Json& json);

}  // namespace gradiff
