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
  // A `Word` among the arguments is text, unless `is_opaque_constant` holds for it.
  Value::List arguments = {};
  std::vector<std::pair<std::string, Value>> keywords = {};
  // An empty entry is a returned value that is not a tensor, and that gets no name. A call with no
  // entries at all is taken for a write to its first tensor.
  std::vector<std::optional<TensorType>> results = {};
  // Whether the callable returns a tuple or a list, even if that holds a single tensor.
  bool returns_sequence = false;
};

// Makes the statement, without names for its results. Throws RuleError for a callable or a text
// that a file may not hold: people exchange `.prog` files, so a file must only compute with
// tensors.
Statement make_opaque(const OpaqueCall& call);

// Whether this qualified name may be an argument, as `torch.float32` and `torch.channels_last` may.
bool is_opaque_constant(std::string_view name);

// Lets `change` edit each result type that an opaque op states. An edit of a program's sizes or
// dtypes uses this to keep those types in step. The eager run refuses a type that is wrong.
void for_each_stated_type(Program& program, const std::function<void(TensorType&)>& change);

// Changes the size `from` to `to` in opaque ops' stated types and in their lists of integers, which
// are usually shapes.
void resize_opaque_ops(Program& program, int64_t from, int64_t to);

// Describes each opaque call that the program runs, by all that may decide its result types. If an
// edited program has no description that the original lacks, its stated types are still right.
// Throws ProgramError.
std::set<std::string> opaque_call_types(const Program& program, Device device);

}  // namespace gradiff
