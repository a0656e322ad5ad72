// Edits to a program, shared by the generator, the mutators and the reducer.
//
// Every edit needs each name to be defined only once in the whole program (see
// `make_names_unique`), and keeps it so. No edit promises a valid result, so callers run the
// checker afterwards.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// Where a statement stands in `main` or in a function. Adding or removing a statement or a
// function may leave a Place dangling.
struct Place {
  Block* block;
  size_t index;
  // The function that holds the statement, or null for `main`.
  Function* owner;

  Statement& statement() const { return (*block)[index]; }
  Block::iterator position() const { return block->begin() + static_cast<ptrdiff_t>(index); }
};

// Lists every statement of `main` and then of each function, a scope before its body. `main` comes
// first so that adding a function does not change the index of any statement in the list.
std::vector<Place> places(Program& program);

// Hands out names that the program did not use when the NameSource was made, never one twice.
class NameSource {
 public:
  explicit NameSource(const Program& program);
  Name next(std::string_view prefix);

 private:
  // The names that the program already used when this object was made, sorted for binary search.
  std::vector<Name> taken_;
  int counter_ = 0;
};

// Renames each local name of a function that is also defined somewhere else in the program.
void make_names_unique(Program& program);
// Renames inputs to x0, x1, ..., functions to f0, ..., parameters to p0, ... and everything else
// to t0, ..., and puts `stem` in front of every name.
void renumber(Program& program, const std::string& stem = "");
// Gives new names to a function's parameters and to the names that its body defines. The function
// keeps its own name.
void freshen_locals(Function& function, NameSource& names);

// Maps old names to new ones.
using Renaming = std::unordered_map<Name, Name>;

// Changes the definitions of names as well as their uses.
void rename_everywhere(Program& program, const Renaming& renaming);

// `replace_uses` changes the operands and returns that refer to a name, but not its definition.
void replace_uses(Block& block, const Name& from, const Name& to);
void replace_uses(Function& function, const Name& from, const Name& to);
void replace_uses(Program& program, const Name& from, const Name& to);
void replace_uses(Program& program, const Renaming& renaming);

// How many operands and returns refer to each name. `count_uses` leaves out unused names.
using UseCounts = std::unordered_map<Name, int>;
UseCounts count_uses(const Program& program);
// `is_used` walks the whole program, so call `count_uses` once to ask about many names.
bool is_used(const Program& program, const Name& name);

// Whether the statement is a tensor op that only computes results, and writes to no operand.
bool is_pure_op(const Statement& statement);

// Returns the statement that declares the input `name`, or null if `name` is not an input.
const Statement* find_input(const Program& program, const Name& name);
Statement* find_input(Program& program, const Name& name);
// Makes a `tensor` statement whose seed no input of `program` has. The caller adds it to the
// program.
Statement make_input(const Program& program, const Name& name, const TensorType& type,
                     bool requires_grad);

// Replaces the statement at `place` with `statements`, which may be empty.
void replace(const Place& place, Block statements);
// Replaces the scope at `place` with its body.
void unwrap(const Place& place);
// Replaces the call at `place` with the body of the function that it calls. Returns false, and
// changes nothing, if the call passes a number or does not fit the function's signature.
bool inline_call(Program& program, const Place& place);

// Turns the free names of `function` into parameters, except for functions and the names in
// `captured`. Returns a call that passes those names and has no results yet.
Statement close_over(const Program& program, Function& function, const std::vector<Name>& captured,
                     NameSource& names);

// Whether only call statements use the function, so that its signature may be changed. Hooks and
// custom functions must keep the parameters that autograd gives them.
bool is_only_called(const Program& program, const Function& function);
// Drops one of a function's results, and the name of that result at each call.
void remove_result(Program& program, Function& function, size_t index);
// Removes a result from a function if no caller uses it, and if `is_wanted` is false for the name
// that each call gives it.
void remove_unused_results(Program& program, const std::function<bool(const Name&)>& is_wanted);
// Drops the pure ops whose results nothing uses from `block`, which is part of `program`. Does
// nothing if the program has a `try`, where an op may be wanted for its error.
void remove_dead_ops(const Program& program, Block& block);
// Applies `remove_dead_ops` to the body of every function.
void remove_dead_ops_from_functions(Program& program);

// Lists the functions and globals that `function` uses, directly or through other functions.
std::vector<Name> names_reached(const Program& program, const Function& function);
// Orders the functions so that each comes after the functions that it uses.
void sort_functions(Program& program);
// Drops unused inputs, functions and parameters, empty scopes and empty settings.
void remove_unused(Program& program);
// Replaces the size `from` with `to` in every shape argument of the program, including the inputs'
// shapes, and in the upper bounds (`high`) of integer inputs.
void resize(Program& program, int64_t from, int64_t to);

}  // namespace gradiff
