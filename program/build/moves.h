#pragma once

// The general steps that programs are built from. Unless its comment says otherwise, a step throws
// RuleError or ProgramError where it does not fit, so call it within `Builder::attempt`.

#include "program/build/builder.h"

namespace gradiff {

// Tries each move that the program may use at `slot`, with that move's own probability. A move that
// does not fit is undone, so this does not throw.
void try_each_move(Builder& b, Slot slot);

// Tries the moves that the program may use at `slot`, in random order and each with its own
// probability, until one succeeds. Returns whether one did, and does not throw.
bool try_one_move(Builder& b, Slot slot, const Fill& fill = {});

// Emits what `fill` emits, perhaps wrapped in a construct that is registered for `slot`, such as an
// autocast scope. `nesting` is the probability of trying to nest a further construct inside it.
void within_moves(Builder& b, Slot slot, double nesting, const Fill& fill);

// Emits about `ops` ops, with the program's constructs between and around them. Does not throw.
void grow(Builder& b, int ops);

// Applies up to `ops` pointwise ops to the latest result, without changing its dtype or shape.
// Returns the last result.
Ref grow_pointwise(Builder& b, int ops);

// Runs `fill`, and throws RuleError if it emits an op that `--ops` does not select.
void only_selected_ops(Builder& b, const Fill& fill);

// Emits an in-place op, often through a view.
void add_write(Builder& b);

// Chooses the tensor that a statement such as `requires_grad_` will change, among those for which
// `accept` holds. It prefers tensors that the program's functions take, read or return, because the
// compiler can overlook a change only to those.
Ref choose_subject(Builder& b, const std::function<bool(const Tensor&)>& accept);

// Emits a Python conditional that chooses between two results by a property of `tensor`, such as
// `requires_grad`. If compiled code gets the property wrong, a value then differs.
void branch_on(Builder& b, const Ref& tensor);

// Replaces two tensors of one type among `arguments` with views of one base, which may overlap.
void share_memory(Builder& b, Value::List& arguments);

}  // namespace gradiff
