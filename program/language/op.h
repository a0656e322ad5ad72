#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/ir/limits.h"
#include "program/ir/tensor.h"
#include "program/ir/value.h"

namespace gradiff {

class Args;
class Checker;
class Draw;
class Spelling;
struct Context;
struct Statement;

// What a parameter accepts.
enum class Kind : uint8_t {
  kTensor,
  kTensors,   // a list of tensors
  kOperand,   // a tensor or a number
  kOperands,  // a list of those
  kNumber,    // this and kInteger also take a function's parameter that holds one
  kNumbers,
  kInteger,
  kBound,     // an integer, or none for an open end
  kIntegers,  // a list, or one integer
  kFlag,
  kDType,
  kWord,   // one of `Domain::words`
  kWords,  // one of them, or a list
  kText,
  kName,  // of a function or an autocast object
};

// The values of a parameter, and how the generator draws one. See domains.h for the stock ones.
struct Domain {
  Kind kind;
  std::function<Value(Draw&)> draw = {};
  std::vector<std::string> words = {};
};

struct Param {
  std::string name;
  Domain domain;
  // Parameters with a default are written as `name=value`, and left out when they hold it.
  std::optional<Value> default_value;
};

struct Ranks {
  int min = 0;
  int max = limits::kRank;
  bool has(int rank) const { return min <= rank && rank <= max; }
};

// Where an op is finite and differentiable. The generator steers operands there.
enum class Range : uint8_t { kAny, kPositive, kAboveOne, kUnit, kSignedUnit };

// What an op takes as its first operand.
struct Input {
  DTypes dtypes = kAllDTypes;
  Ranks ranks = {};
  Range range = Range::kAny;
};

// What autocast does to an op's floating operands, other than float64 ones.
enum class Cast : uint8_t { kKeep, kLower, kFloat32, kWidest };

enum class Form : uint8_t {
  kTensorOp,     // computes tensors from tensors; what `op_count` counts
  kDeclaration,  // an input or a setting, at the top level
  kScope,        // has a body
  kAction,       // acts on autograd, the compiler or Python
  kWrapper,      // follows a function's parameters
  kExpectation,
};

enum class Trait : uint8_t {
  kView,          // the result shares the first operand's memory
  kMaybeView,     // it does or does not, depending on dtype or strides
  kInPlace,       // writes to the first operand and has no result
  kStrided,       // the result need not be contiguous although the operands are
  kContiguous,    // the result always is
  kOverlapping,   // elements of the result may share memory
  kNoGrad,        // the result never requires grad
  kFlat,          // the gradient is zero everywhere
  kSavesNothing,  // backward needs neither operands nor result
  kOnce,          // has no second derivative
  kRandom,
  kTakesEmpty,  // defined for tensors with no elements
  kManual,      // never drawn on its own: a feature of the generator places it
};

using Types = std::vector<TensorType>;

// Everything about one word of the language, declared once in ops/ or constructs/.
// The methods that return `Op&` chain into that declaration.
struct Op {
  std::string name;
  std::string group;
  Form form = Form::kTensorOp;
  std::vector<Param> params;
  std::optional<Input> first;
  Cast cpu_cast = Cast::kKeep;
  Cast cuda_cast = Cast::kKeep;
  unsigned traits = 0;
  // How often the generator draws it, beside others in its group.
  double weight = 1;

  // "F.gelu" is a function and ".view" a method of the first operand; both get required arguments
  // by position and the others by keyword. Anything with braces is a template: `{dim}` is that
  // argument, `{device}` the device, and `{...}` the remaining keywords, each after a comma.
  std::string python;
  // Used instead when the spelling depends on the arguments.
  std::function<std::string(const Spelling&)> speller;

  // Tensor ops: the result types. By default, the first operand's.
  std::function<Types(const Args&)> rule;
  // Scopes: how the body's context differs.
  std::function<void(Context&, const Args&, const Checker&)> enter;
  // What the statement does besides: all of an action, or facts that a rule cannot state.
  std::function<void(Checker&, const Statement&, const Args&)> effect;

  // Adds the first operand, named `x`.
  Op& input(DTypes dtypes, Ranks ranks = {}, Range range = Range::kAny);
  Op& arg(std::string param, Domain domain);
  Op& option(std::string param, Value default_value, Domain domain);
  Op& flag(std::string param, bool default_value = false);
  // An option whose default is the first word.
  Op& choice(std::string param, std::vector<std::string> words);
  Op& autocast(Cast cpu, Cast cuda);
  Op& with(Trait trait);
  Op& weighs(double relative_weight);
  Op& gives(std::function<TensorType(const Args&)> one_result);
  Op& gives_many(std::function<Types(const Args&)> results);
  Op& spelled(std::function<std::string(const Spelling&)> function);
  Op& enters(std::function<void(Context&, const Args&, const Checker&)> function);
  Op& does(std::function<void(Checker&, const Statement&, const Args&)> function);

  bool has(Trait trait) const { return (traits >> static_cast<unsigned>(trait) & 1U) != 0; }
  Cast cast_on(Device device) const { return device == Device::kCpu ? cpu_cast : cuda_cast; }
  std::optional<size_t> find_param(std::string_view param) const;
  // For parameters that the caller knows to exist.
  size_t index_of(std::string_view param) const;
};

// Every op and construct, in the order of declaration.
const std::vector<const Op*>& all_ops();
const Op* find_op(std::string_view name);
// For names that the caller knows to exist.
const Op& op_named(std::string_view name);

// "sum(x, dim=none, keepdim=false)".
std::string signature(const Op& op);

}  // namespace gradiff
