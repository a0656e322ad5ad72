#pragma once

// A custom op is a `torch.library` op that one of the user's imports defines. gradiff has no rule
// for its types, so a worker runs it on sample arguments, and programs repeat those calls.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "program/ir/tensor.h"
#include "program/ir/value.h"
#include "program/language/op.h"

namespace gradiff {

// A call that the op accepts.
struct OpSample {
  struct Operand {
    TensorType type;
    Range range = Range::kAny;
    // The elements of an integer or bool tensor. Those of a floating one are drawn anew.
    std::optional<Value> values = {};
    bool is_written = false;
  };
  struct Results {
    // As `OpaqueCall::results`.
    std::vector<std::optional<TensorType>> types;
    bool is_sequence = false;
  };

  // Each argument with its keyword, which is empty if it goes by position. A `Ref` names one of
  // `operands`.
  std::vector<std::pair<std::string, Value>> arguments;
  std::map<Name, Operand> operands;
  // What the call returns without autocast, and under each autocast dtype that it works with.
  std::map<std::optional<DType>, Results> results;
};

struct CustomOp {
  // The op's name, such as "myops::swish", or "myops::swish.out" for an overload.
  std::string name;
  std::string schema = {};
  std::vector<OpSample> samples = {};
  bool has_backward = false;
  // Says what gradiff cannot test about the op, and why. It is empty if everything can be tested.
  std::string limitation = {};
};

}  // namespace gradiff
