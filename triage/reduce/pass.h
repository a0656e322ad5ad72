// What a pass of the reducer is, and the helpers that passes share.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "program/check/checker.h"
#include "program/ir/edit.h"

namespace gradiff {

// One simplification. An edit is applied to a copy of the program that it was listed for. The
// result need not be valid, because the reducer repairs and checks it before testing it.
using Edit = std::function<void(Program&)>;
using Edits = std::vector<Edit>;

// A pass lists every edit of one kind that a program allows, the edit that removes most first.
using Pass = Edits (*)(const Program&, Device);

// Tries edits in order, keeps the first after which the program still fails, and returns its
// index. An edit that changes nothing succeeds without a test.
using KeepFirst = std::function<std::optional<size_t>(const Edits&)>;

// Whether the declaration is an input with a floating dtype, as opposed to a setting or an integer.
bool is_float_input(const Statement& declaration);

// Counts all of a program's statements, including its inputs, wrappers and scopes.
size_t program_size(const Program& program);

// Calls `visit` with each statement's index in `places`, going backwards through `main` and then
// backwards through the functions. A late statement is the likeliest to be irrelevant to a failure.
void for_each_place_backwards(Program program,
                              const std::function<void(size_t, const Place&)>& visit);

// Makes an edit that applies `change` to the statement with that index in `places`.
Edit edit_at(size_t index, std::function<void(Program&, const Place&)> change);

// Runs the checker leniently, and stops without an exception at the first error. `on_entry` is
// called when a function's body starts, and `before` and `after` around each statement.
void observe_run(const Program& program, Device device,
                 const std::function<void(const Function&, const Checker&)>& on_entry,
                 const Checker::Observer& before, const Checker::Observer& after);

// The tensor that each name stands for when it is first defined. Names that come after an error in
// the program are missing.
using TensorsByName = std::unordered_map<Name, Tensor>;
TensorsByName first_types(const Program& program, Device device);

// Declares a random input with the dtype, shape and requires_grad of `like`, and returns its name.
Name add_input(Program& program, const Tensor& like);

}  // namespace gradiff
