// A record of which tensors each statement reads and defines, in the order of execution.
//
// The record comes from a run of the checker, so it follows tensors through calls, hooks and views
// without knowing any construct by name.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "program/ir/edit.h"

namespace gradiff {

struct Dataflow {
  // A name that stands for a tensor.
  struct Variable {
    Name name;
    // The function that defines the name, or null at the top level.
    const Function* owner = nullptr;
    // The tensor at the name's first definition.
    Tensor tensor;
    // The values that the ops which read the variable need, such as positive ones for `log`.
    Range range = Range::kAny;
    // False for an input or a parameter.
    bool is_computed = false;
    // A function may get other types at each call, and then no one input can replace the variable.
    bool has_one_type = true;
    // A name that is defined in a scope that catches errors is not visible after the scope.
    bool is_hidden_later = false;
  };

  // What a variable stood for at the moment that a statement read or defined it.
  struct Access {
    size_t variable;
    // The checker's id of the tensor, which a parameter shares with the argument passed for it.
    size_t tensor;
    // The checker's id of the memory, which a tensor shares with its views.
    size_t storage;
    bool requires_grad;
    // Tensors with equal hashes are accepted by the same ops, with results of the same types.
    size_t type_hash;
  };

  // One execution of a statement other than a scope, or the definition of inputs or parameters.
  struct Step {
    // The statement's index in `places`. A step that defines inputs or parameters has none.
    std::optional<size_t> place = {};
    // The steps from this index up to the step itself ran in functions that the statement invoked.
    size_t first_inner = 0;
    // How many functions the statement names: one for a call or a hook, and none for an op.
    int functions_named = 0;
    std::vector<Access> operands = {};
    std::vector<Access> results = {};
  };

  // The variables are in order of first definition.
  std::vector<Variable> variables;
  // The steps are in order of completion, so a call comes after the body of its function.
  std::vector<Step> steps;
  size_t tensor_count = 0;
  size_t storage_count = 0;
};

// `statements` must be `places(program)`. The result points into `program`.
Dataflow trace_dataflow(const Program& program, const std::vector<Place>& statements,
                        Device device);

}  // namespace gradiff
