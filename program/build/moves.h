#pragma once

// The general steps that programs are built from. Unless its comment says otherwise, a step throws
// RuleError or ProgramError where it does not fit, so call it within `Builder::attempt`.

#include "program/build/builder.h"

namespace gradiff {

// Offers a turn to every move of the slot. Does not throw.
void try_each_move(Builder& b, Slot slot);

// Offers a turn to the slot's moves in random order, until one fits. Does not throw.
bool try_one_move(Builder& b, Slot slot, const Fill& fill = {});

// Runs `fill`, perhaps inside one of the slot's moves. With the probability `nesting`, a further
// move may then go inside that one.
void within_moves(Builder& b, Slot slot, double nesting, const Fill& fill);

// Emits about `ops` ops, with the program's constructs between and around them. Does not throw.
void grow(Builder& b, int ops);

// Emits up to `ops` ops that keep the cursor's type, and returns the last result.
Ref grow_pointwise(Builder& b, int ops);

// Emits an in-place op, often through a view.
void add_write(Builder& b);

// Chooses the operand of an action among the tensors for which `accept` holds. It prefers a tensor
// that compiled code has seen, since only there can the compiler overlook a change.
Ref choose_subject(Builder& b, const std::function<bool(const Tensor&)>& accept);

// Emits an op whose result depends on a Python branch over a property of `tensor`, such as
// `requires_grad`. This is how a change of the property can show in a value.
void branch_on(Builder& b, const Ref& tensor);

// Replaces two tensors of one type among `arguments` with views of one base, which may overlap.
void share_memory(Builder& b, Value::List& arguments);

}  // namespace gradiff
