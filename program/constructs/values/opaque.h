#pragma once

// An opaque op is any PyTorch function that has no declaration of its own. It is written by its
// qualified name, and the program states its result types because gradiff has no rule for them:
//
//   y = torch.special.erfcx(x) -> f32[4, 8]
//   q, r = torch.linalg.qr(x, mode="reduced") -> [f32[4, 3], f32[3, 3]]
//   torch.Tensor.clamp_min_(y, 0.5)

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

struct OpaqueCall {
  std::string callable;
  // The positional arguments. A `Word` among them is a Python string, unless it names a constant
  // such as `torch.float32` (see `is_opaque_constant`).
  Value::List arguments = {};
  std::vector<std::pair<std::string, Value>> keywords = {};
  // The type of each value that the call returns. An empty entry stands for a value that is not a
  // tensor, which gets no name. If the list is empty, the call is treated as an in-place write to
  // its first tensor argument.
  std::vector<std::optional<TensorType>> results = {};
  // Whether the callable returns a tuple or a list, even if that holds a single tensor.
  bool returns_sequence = false;
};

// Makes the statement for an opaque call, without names for its results. Throws RuleError if the
// callable or a string argument could do more than compute with tensors, because people run `.prog`
// files that others wrote.
Statement make_opaque(const OpaqueCall& call);

// Whether a program may call this function of PyTorch's for its results.
bool is_allowed_callable(const std::string& callable);

// Converts between a custom op's name, "myops::swish", and its callable, "torch.ops.myops.swish".
// `custom_op_of` returns "" for a callable that is one of PyTorch's own.
std::string callable_of_custom_op(const std::string& name);
std::string custom_op_of(const std::string& callable);

// Lists the names of the custom ops that the program calls.
std::vector<std::string> custom_ops_in(const Program& program);

// Whether this qualified name may be an argument, as `torch.float32` and `torch.channels_last` may.
bool is_opaque_constant(std::string_view name);

// Calls `change` on each result type that the program's opaque ops state. Code that edits a
// program's sizes or dtypes uses this to update those types, because the eager run refuses a
// program whose stated types are wrong.
void for_each_stated_type(Program& program, const std::function<void(TensorType&)>& change);

// Changes the size `from` to `to` in opaque ops' stated types and in their lists of integers, which
// are usually shapes.
void resize_opaque_ops(Program& program, int64_t from, int64_t to);

// Returns a string for each opaque call that the program runs, with the callable, the arguments'
// types, the stated result types and the autocast state. If an edit to a program adds no string to
// this set, the stated types are still right. Throws ProgramError.
std::set<std::string> opaque_call_types(const Program& program, Device device);

}  // namespace gradiff
