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
  // The argument is a number. For `kNumber` and `kInteger`, it may also be the name of a parameter
  // of the enclosing function that holds one.
  kNumber,
  kNumbers,
  kInteger,
  // A slice's bound is an integer, or `none` for an open end.
  kBound,
  // A list of integers may also be written as a single integer.
  kIntegers,
  kFlag,
  kDType,
  // The argument is one of the fixed words in the parameter's `Domain::words`, such as `mean`.
  kWord,
  kWords,
  kText,
  // The argument names something that is not a tensor, such as a function or an autocast object.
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
  DTypes dtypes = kCommonDTypes;
  Ranks ranks = {};
  Range range = Range::kAny;
};

// What autocast does to an op's floating operands, other than float64 ones.
enum class Cast : uint8_t { kKeep, kLower, kFloat32, kWidest };

using Types = std::vector<TensorType>;

// An edit with which the reducer tries to simplify the statement at the given `Place`. The reducer
// keeps the edited program if it is valid and still shows the divergence.
using Simplification = std::function<void(Program&, const Place&)>;

// The callbacks that define what a function wrapper, such as `module` or `compile`, does in the
// checker and in Python. Each is optional, and gets the wrapper itself as its `Statement`.
struct WrapperHooks {
  // Changes the context in which the checker runs the function's body.
  std::function<void(Context&, const Statement&, const Function&, const Checker&)> enter;
  // Checks a call of the wrapped function and sets the call's results. If this is not set, the
  // checker simply runs the function's body.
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

  // The feature under which the mutator may move statements into a new function with this wrapper.
  // Null if the wrapper cannot be applied to arbitrary code.
  const Feature* outlining = nullptr;
};

// Everything that gradiff knows about one op or construct. The methods that return `Op&` fill it
// in, and are chained as in `t.functional("silu").input(kFloats).weighs(2)`.
struct Op {
  std::string name;
  // The heading under which `gradiff ops` lists the op. `--ops` also accepts a group's name.
  std::string group;
  Form form = Form::kTensorOp;
  std::vector<Param> params;
  // The dtypes, ranks and values that the op accepts as its first operand, `x`. Empty if the op has
  // no such operand for the generator to choose.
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
  // Updates the checker's state for a statement such as `backward` or an input's declaration. For a
  // tensor op, it runs after `rule` and records anything other than the result types.
  std::function<void(Checker&, const Statement&, const Args&)> effect;
  // Counts the results of a statement such as a call or `grad`, so that the generator can name
  // them. If this is not set, such a statement has no results.
  std::function<size_t(const Statement&, const Checker&)> result_count;

  // How the op is written in Python. "F.gelu" names a function, and ".view" a method of the first
  // operand. Both get required arguments by position and the others by keyword. Text with braces is
  // a template: `{dim}` stands for the argument `dim`, `{device}` for the device, and `{...}` for
  // the remaining keyword arguments.
  std::string python;
  // Returns the statement's Python. It is used instead of the fixed text `python` for an op whose
  // Python form depends on its arguments.
  std::function<std::string(const Spelling&)> speller;
  // Writes the whole statement in Python, if that takes more than an assignment or a `with` block.
  std::function<void(PythonWriter&, const Statement&)> lift;
  // Prints the statement without its results, if its syntax in `.prog` files is special.
  std::function<std::string(const Statement&)> printer;

  WrapperHooks wrapper;

  // Records in a `Compilation` how this statement uses the compiler, such as the graphs that it
  // adds.
  std::function<void(const Statement&, Compilation&)> compilation;
  // Lists the reducer's edits that are particular to this construct.
  std::function<std::vector<Simplification>(const Statement&)> simplifications;
  // Lists what a construct adds to a finding's signature. The default is the construct's name.
  // Findings' ids are hashes of these words, so the words of a released construct must not change.
  std::function<std::vector<std::string>(const Statement&, const Program&)> signature_terms;
  // What a finding's title calls the construct, if its signature's words would not be understood.
  std::string title_phrase;

  // Adds the first operand, named `x`.
  Op& input(DTypes dtypes, Ranks ranks = {}, Range range = Range::kAny);
  // Lets every operand have one of these dtypes as well. Call it after `input`.
  Op& also_takes(DTypes dtypes);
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
  Op& titled(std::string phrase);
  // Leaves this construct out of findings' signatures. Use it for one that is too common to tell
  // findings apart, such as an input's declaration.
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
