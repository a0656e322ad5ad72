#pragma once

// The record that describes one word of the language: a tensor op such as `relu`, or a construct
// such as `autocast`. The files in program/ops and program/constructs fill these records in, and
// the parser, checker, lifter, generator, reducer and signatures all read them.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "program/ir/limits.h"
#include "program/ir/tensor.h"
#include "program/ir/value.h"
#include "program/language/traits.h"

namespace gradiff {

class Args;
class Checker;
class Draw;
class PythonWriter;
class Spelling;
struct Call;
struct Compilation;
struct Context;
struct Feature;
struct Function;
struct Place;
struct Program;
struct PythonCall;
struct Statement;

// The kind of value that a parameter accepts.
enum class Kind : uint8_t {
  kTensor,
  kTensors,
  // An operand is a tensor or a number.
  kOperand,
  kOperands,
  // A number or an integer may also be given as the name of a function's parameter that holds one.
  kNumber,
  kNumbers,
  kInteger,
  // A slice's bound is an integer, or `none` for an open end.
  kBound,
  // A list of integers may also be written as a single integer.
  kIntegers,
  kFlag,
  kDType,
  // A word is one of those that `Domain::words` lists.
  kWord,
  kWords,
  kText,
  // A name stands for something other than a tensor, such as a function or an autocast object.
  kName,
};

// The values that a parameter accepts, and how the generator draws one. domains.h has common ones.
struct Domain {
  Kind kind;
  std::function<Value(Draw&)> draw = {};
  std::vector<std::string> words = {};
};

struct Param {
  std::string name;
  Domain domain;
  // A parameter with a default is printed as `name=value`, and left out when it holds the default.
  std::optional<Value> default_value;
};

struct Ranks {
  int min = 0;
  int max = limits::kRank;

  bool has(int rank) const { return min <= rank && rank <= max; }
};

// The interval on which an op is finite and differentiable. The generator keeps operands within it.
enum class Range : uint8_t { kAny, kPositive, kAboveOne, kUnit, kSignedUnit };

// The tensors that an op accepts as its first operand.
struct Input {
  DTypes dtypes = kAllDTypes;
  Ranks ranks = {};
  Range range = Range::kAny;
};

// What autocast does to an op's floating operands, other than float64 ones.
enum class Cast : uint8_t { kKeep, kLower, kFloat32, kWidest };

using Types = std::vector<TensorType>;

// An edit that may make the statement at a place simpler. The reducer keeps the edited program if
// that is valid and still fails.
using Simplification = std::function<void(Program&, const Place&)>;

// How a wrapper such as `module` changes its function. Each hook is optional, and the `Statement`
// that each hook gets is the wrapper with its arguments.
struct WrapperHooks {
  // Changes the context in which the checker runs the function's body.
  std::function<void(Context&, const Statement&, const Function&, const Checker&)> enter;
  // Runs the call in the checker and sets its results, in place of a plain run of the body.
  std::function<void(Checker&, const Statement&, Call&)> invoke;
  // Records in the checker what the finished call means for autograd.
  std::function<void(Checker&, const Statement&, const Call&)> leave;

  using Write = std::function<void(PythonWriter&, const Statement&, const Function&)>;
  // Writes the Python that precedes the function's definition.
  Write decorate;
  // Writes the function's Python definition, in place of a plain `def`.
  Write define;
  // Writes the Python that creates the callable object, once the program's inputs exist.
  Write instantiate;
  // Changes the Python of each call of the function.
  std::function<void(PythonWriter&, const Statement&, PythonCall&)> call;

  // If a campaign allows this feature, the mutator may move any statements into a new function
  // with this wrapper. Null for a wrapper that does not suit arbitrary code.
  const Feature* outlining = nullptr;
};

// The methods that return `Op&` are chained to declare a record, as in
// `t.functional("silu").input(kFloats).weighs(2)`.
struct Op {
  std::string name;
  // The heading under which `gradiff ops` lists the op. `--ops` also accepts a group's name.
  std::string group;
  Form form = Form::kTensorOp;
  std::vector<Param> params;
  // Set if the first parameter is a tensor named `x` that the generator can supply.
  std::optional<Input> first;
  Cast cpu_cast = Cast::kKeep;
  Cast cuda_cast = Cast::kKeep;
  uint64_t traits = 0;
  // How often the generator draws the op, relative to the others in its group.
  double weight = 1;

  // Computes a tensor op's result types. Without a rule, the result has the first operand's type.
  std::function<Types(const Args&)> rule;
  // Changes the context in which the checker runs a scope's body.
  std::function<void(Context&, const Args&, const Checker&)> enter;
  // Runs an action or a declaration in the checker, or records facts that a rule cannot state.
  std::function<void(Checker&, const Statement&, const Args&)> effect;
  // Counts the results of an action, so that the generator can name them. The default is none.
  std::function<size_t(const Statement&, const Checker&)> result_count;

  // The Python spelling. "F.gelu" is a function and ".view" a method of the first operand; both get
  // required arguments by position and the others by keyword. Text with braces is a template, in
  // which `{dim}` is that argument, `{device}` the device, and `{...}` the remaining keywords.
  std::string python;
  // Spells the statement in place of `python`, if the spelling depends on the arguments.
  std::function<std::string(const Spelling&)> speller;
  // Writes the whole statement in Python, if that takes more than an assignment or a `with` block.
  std::function<void(PythonWriter&, const Statement&)> lift;
  // Prints the statement without its results, if its syntax in `.prog` files is special.
  std::function<std::string(const Statement&)> printer;

  WrapperHooks wrapper;

  // Adds what the statement asks of the compiler to a summary of the program.
  std::function<void(const Statement&, Compilation&)> compilation;
  // Lists the reducer's edits that are particular to this construct.
  std::function<std::vector<Simplification>(const Statement&)> simplifications;
  // Lists what a construct adds to a finding's signature. The default is the construct's name.
  // Findings' ids are hashes of these words, so the words of a released construct must not change.
  std::function<std::vector<std::string>(const Statement&, const Program&)> signature_terms;

  // Adds the first operand, named `x`.
  Op& input(DTypes dtypes, Ranks ranks = {}, Range range = Range::kAny);
  Op& arg(std::string param, Domain domain);
  Op& option(std::string param, Value default_value, Domain domain);
  Op& flag(std::string param, bool default_value = false);
  // Adds an option that is one of `words`, with the first word as its default.
  Op& choice(std::string param, std::vector<std::string> words);
  Op& autocast(Cast cpu, Cast cuda);
  Op& with(Trait trait);
  Op& weighs(double relative_weight);
  Op& gives(std::function<TensorType(const Args&)> one_result);
  Op& gives_many(decltype(rule) results);
  Op& enters(decltype(enter) function);
  Op& does(decltype(effect) function);
  Op& counts_results(decltype(result_count) function);
  Op& has_one_result();
  Op& spelled(decltype(speller) function);
  Op& lifted(decltype(lift) function);
  Op& printed(decltype(printer) function);
  Op& wraps(WrapperHooks hooks);
  Op& compiles(decltype(compilation) function);
  Op& simplified(decltype(simplifications) function);
  Op& identified(decltype(signature_terms) function);
  // Keeps a construct that nearly every program has out of findings' signatures.
  Op& not_in_signatures();

  bool has(Trait trait) const { return (traits >> static_cast<unsigned>(trait) & 1U) != 0; }
  Cast cast_on(Device device) const { return device == Device::kCpu ? cpu_cast : cuda_cast; }
  std::optional<size_t> find_param(std::string_view param) const;
  // The position of a parameter that the op is known to have. Throws std::logic_error otherwise.
  size_t index_of(std::string_view param) const;
};

// Every op and construct, in the order of declaration.
const std::vector<const Op*>& all_ops();

// The op or construct that this word means in a `.prog` file, or null.
const Op* find_op(std::string_view name);

// The record of a name that is known to be declared. Throws std::logic_error otherwise.
const Op& op_named(std::string_view name);

// The op with its parameters and their defaults, such as "sum(x, dim=none, keepdim=false)".
std::string signature(const Op& op);

}  // namespace gradiff
