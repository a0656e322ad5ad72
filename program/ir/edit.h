#pragma once

#include <vector>

#include "program/ir/program.h"

// Edits that the generator, the mutators and the reducer share. They need every name to be
// defined once in the whole program (see `make_names_unique`) and keep it so. They do not promise
// a valid result: check it.
namespace gradiff {

// A statement of `main` or of a function. Pointers last until the next edit.
struct Place {
  Block* block;
  size_t index;
  // Null in `main`.
  Function* owner;

  Statement& statement() const { return (*block)[index]; }
  Block::iterator position() const { return block->begin() + static_cast<ptrdiff_t>(index); }
};

// Those of `main` first, so that adding a function moves none.
std::vector<Place> places(Program& program);

// Hands out names that the program does not use.
class NameSource {
 public:
  explicit NameSource(const Program& program);
  Name next(std::string_view prefix);

 private:
  std::vector<Name> taken_;
  int counter_ = 0;
};

void make_names_unique(Program& program);
// Names inputs x0, x1, ..., functions f0, ..., parameters p0, ... and all else t0, ..., each
// after `stem`.
void renumber(Program& program, const std::string& stem = "");
// Gives new names to all that `function` defines, but not to the function.
void freshen_locals(Function& function, NameSource& names);

void replace_uses(Block& block, const Name& from, const Name& to);
void replace_uses(Function& function, const Name& from, const Name& to);
void replace_uses(Program& program, const Name& from, const Name& to);
bool is_used(const Program& program, const Name& name);

// The statement that declares this input, or null.
const Statement* find_input(const Program& program, const Name& name);
Statement* find_input(Program& program, const Name& name);
// A `tensor` statement of this type with a seed of its own. Not yet part of the program.
Statement make_input(const Program& program, const Name& name, const TensorType& type,
                     bool requires_grad);

// Replaces the statement with `statements`.
void replace(const Place& place, Block statements);
// Replaces a scope with its body.
void unwrap(const Place& place);
// Replaces a call with the function's body. False if it passes a number.
bool inline_call(Program& program, const Place& place);

// Makes `function`, whose body and returns are filled in, self-contained: its free names, other
// than functions and `captured`, become parameters. Returns a call without results.
Statement close_over(const Program& program, Function& function, const std::vector<Name>& captured,
                     NameSource& names);

// False for hooks and custom functions, which have the parameters that autograd gives them.
bool is_only_called(const Program& program, const Function& function);
// Drops one of a function's results, and its name at each call.
void remove_result(Program& program, Function& function, size_t index);
// Drops the ops whose results nothing uses, from one of the program's blocks.
void remove_dead_ops(const Program& program, Block& block);

// The functions and globals that `function` names, itself or through others.
std::vector<Name> names_reached(const Program& program, const Function& function);
// Orders functions so that each comes after those that it names.
void sort_functions(Program& program);
// Drops unused inputs, functions and parameters, empty scopes and empty settings.
void remove_unused(Program& program);
// Changes every size `from` to `to`, in inputs and in attributes that list sizes.
void resize(Program& program, int64_t from, int64_t to);

}  // namespace gradiff
