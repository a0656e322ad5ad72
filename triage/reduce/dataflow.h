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
  // A name in the program that refers to a tensor, such as `y` in `y = sin(x)`.
  struct Variable {
    Name name;
    // The function that defines the name, or null at the top level.
    const Function* owner = nullptr;
    // What the checker knew about the tensor, such as its dtype and shape, when the name was first
    // defined.
    Tensor tensor;
    // The range that the variable's values must be in to suit the ops that read it. For example,
    // `log` needs positive values.
    Range range = Range::kAny;
    // True if a statement computes the variable, and false for a program's input or a function's
    // parameter.
    bool is_computed = false;
    // False if the variable's dtype, shape or requires_grad differs between calls of its function.
    // The reducer cannot replace such a variable with a single input tensor.
    bool has_one_type = true;
    // True if the variable is defined inside a scope that catches errors, so that statements after
    // the scope cannot use it.
    bool is_hidden_later = false;
  };

  // One read or definition of a variable by a statement, with the tensor that the variable referred
  // to at that moment.
  struct Access {
    size_t variable;
    // The id that the checker gave the tensor. A function's parameter has the same id as the
    // argument that was passed for it.
    size_t tensor;
    // The id that the checker gave the tensor's memory. A tensor and its views have the same id.
    size_t storage;
    bool requires_grad;
    // A hash of the tensor's dtype, shape and other properties that ops check. Two tensors with
    // equal hashes can replace each other as operands without changing the type of any result.
    size_t type_hash;
  };

  // One event in a program's run: a statement executes, or inputs or a function's parameters are
  // defined. A scope such as `autocast` is not a step, but the statements in its body are.
  struct Step {
    // The index in `places(program)` of the statement that this step executes. Empty if the step
    // only defines inputs or parameters.
    std::optional<size_t> place = {};
    // If the statement calls functions, their bodies are the steps from index `first_inner` up to
    // this step. Otherwise `first_inner` is this step's own index.
    size_t first_inner = 0;
    // How many of the program's functions the statement refers to: one for a call or a hook, and
    // none for an op.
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

// Runs the checker on `program`, and records which tensors each statement reads and defines.
// `statements` must be `places(program)`. The result holds pointers into `program`.
Dataflow trace_dataflow(const Program& program, const std::vector<Place>& statements,
                        Device device);

}  // namespace gradiff
