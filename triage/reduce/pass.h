// Types and helpers for the reducer's passes. A pass lists the ways to apply one kind of
// simplification, such as removing a statement, to a program.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "program/check/checker.h"
#include "program/ir/edit.h"

namespace gradiff {

// An edit simplifies a program in one way, such as by removing its third statement. It must be
// applied to a copy of the program that it was made for. The result may be invalid, because the
// reducer repairs and checks it before running it.
using Edit = std::function<void(Program&)>;
using Edits = std::vector<Edit>;

// A pass returns all edits of one kind that are possible in a program. The edits that remove the
// most come first.
using Pass = Edits (*)(const Program&, Device);

// Tries the edits in order, keeps the first one after which the program still fails, and returns
// that edit's index. An edit that leaves the program unchanged counts as kept, without a test.
using KeepFirst = std::function<std::optional<size_t>(const Edits&)>;

// Whether a top-level declaration is an input tensor with a floating dtype. False for other tensors
// and for compiler settings.
bool is_float_input(const Statement& declaration);

// Counts all of a program's statements, including input declarations, scopes such as `autocast`,
// and function wrappers such as `compile`.
size_t program_size(const Program& program);

// Calls `visit` with each statement and its index in `places(program)`, going backwards through
// `main` and then through the functions. Late statements come first because a failure is least
// likely to need them.
void for_each_place_backwards(Program program,
                              const std::function<void(size_t, const Place&)>& visit);

// Returns an edit that calls `change` on the statement at `places(program)[index]`.
Edit edit_at(size_t index, std::function<void(Program&, const Place&)> change);

// Runs the checker over `program` without its rules against undefined behaviour, and returns
// quietly at the first error. It calls `on_entry` when a function's body starts, and `before` and
// `after` around each statement.
void observe_run(const Program& program, Device device,
                 const std::function<void(const Function&, const Checker&)>& on_entry,
                 const Checker::Observer& before, const Checker::Observer& after);

// Maps each name in a program to the checker's description of its tensor, at the name's first
// definition. If the program has an error, the names defined after the error are missing.
using TensorsByName = std::unordered_map<Name, Tensor>;
TensorsByName first_types(const Program& program, Device device);

// Declares a random input with the dtype, shape and requires_grad of `like`, and returns its name.
Name add_input(Program& program, const Tensor& like);

}  // namespace gradiff
