#pragma once

// A sampled op is a user's custom op, or an op from PyTorch's OpInfo database. gradiff has no rule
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

// One call of an op.
struct OpSample {
  struct Operand {
    TensorType type;
    Range range = Range::kAny;
    // The elements, if the op needs these very ones, as with indices. Otherwise they are drawn.
    std::optional<Value> values = {};
    bool is_written = false;
    // If set, the operand has the variant's dtype instead of the one in `type`.
    bool takes_variants_dtype = false;
    bool is_differentiable = true;
  };
  struct Result {
    Shape shape;
    // False for a result that autograd leaves out, such as the sign that `slogdet` returns.
    bool is_differentiable = true;
  };
  // A dtype and an autocast state with which the call works.
  struct Variant {
    DType dtype;
    std::optional<DType> autocast;
    // The dtype of each result that is a tensor.
    std::vector<DType> result_dtypes;
    bool has_backward = false;
  };

  // Each argument with its keyword, which is empty if it goes by position. A `Ref` names one of
  // `operands`.
  std::vector<std::pair<std::string, Value>> arguments = {};
  std::map<Name, Operand> operands = {};
  // An empty entry stands for a returned value that is not a tensor.
  std::vector<std::optional<Result>> results;
  bool returns_sequence = false;
  std::vector<Variant> variants;

  // The operands may have any shape, which the results then have too.
  bool is_elementwise = false;
  // The call fails or means something else if an operand has other strides, as with `view`.
  bool needs_contiguous = false;
  // The call fails on some values that are in range, as an inverse does on a matrix of zeros.
  bool needs_generic_values = false;
};

struct SampledOp {
  // A custom op's name, such as "myops::swish" or "myops::swish.out". For an op from OpInfo, it is
  // the callable.
  std::string name;
  // The function that programs call, such as "torch.ops.myops.swish" or "torch.linalg.qr".
  std::string callable = {};
  std::string schema = {};
  std::vector<OpSample> samples = {};
  // Calls that eager refuses. Their results are placeholders.
  std::vector<OpSample> rejected = {};
  // True if only the dtypes and shapes of the results can be compared, as with `empty`.
  bool is_structure_only = false;
  // Says what gradiff cannot test about the op, and why. It is empty if everything can be tested.
  std::string limitation = {};
};

}  // namespace gradiff
