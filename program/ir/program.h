#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "program/ir/value.h"
#include "program/language/op.h"

namespace gradiff {

// The version of the `.prog` format. A change to what existing text means needs a new number and a
// migration.
inline constexpr int kProgramFormat = 1;

// A position in a `.prog` file, counted from 1. It is 0 for a statement that was not read from a
// file.
struct Location {
  int line = 0;
  int column = 0;
  // Any two locations compare equal, so that comparing statements ignores their positions in a
  // file.
  bool operator==(const Location& /*other*/) const { return true; }
};

struct Statement;
using Block = std::vector<Statement>;

// Ops, scopes, inputs and calls all have the one shape `results = op(args) { body }`.
struct Statement {
  std::vector<Name> results;
  const Op* op = nullptr;
  // There is a value for each of the op's parameters, including those left at their defaults.
  std::vector<Value> args;
  Block body;
  Location location;

  bool has(Trait trait) const { return op->has(trait); }
  const Value& operator[](std::string_view param) const { return args[op->index_of(param)]; }
  Value& operator[](std::string_view param) { return args[op->index_of(param)]; }
  bool flag(std::string_view param) const { return (*this)[param].as<bool>(); }
  bool has_default(size_t index) const { return op->params[index].default_value == args[index]; }
  bool operator==(const Statement&) const = default;
};

// The name of the statement's op or construct. For an opaque op, this is the callable's name.
const std::string& op_name(const Statement& statement);

using Keywords = std::initializer_list<std::pair<std::string_view, Value>>;

// Makes a statement without results. `positional` fills the first parameters, `options` sets others
// by name, and the rest get their defaults.
Statement make(std::string_view op, std::vector<Value> positional = {}, Keywords options = {});
Statement make_call(const Name& function, Value::List arguments);

struct Function {
  Name name;
  std::vector<Name> params;
  // The wrappers, such as `compile` and `module`, say what kind of function this is.
  Block wrappers;
  Block body;
  std::vector<Name> returns;
  Location location;

  // The function's wrapper that has this trait, or null if it has none.
  const Statement* wrapper(Trait trait) const;
  Statement* wrapper(Trait trait);
  bool has(Trait trait) const { return wrapper(trait) != nullptr; }
  bool operator==(const Function&) const = default;
};

// A typed program. Each name is assigned once in `main` or in a function. A function sees the names
// of `main` and the functions before it.
struct Program {
  Block expectations;
  // The program's inputs and compiler settings.
  Block declarations;
  std::vector<Function> functions;
  Block main;

  const Function* function(std::string_view name) const;
  Function* function(std::string_view name);
  bool operator==(const Program&) const = default;
};

// Visits statements in program order, and a scope before its body. The overloads for a whole
// program leave out its `expect` lines.
void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit);
void for_each_statement(Block& block, const std::function<void(Statement&)>& visit);
void for_each_statement(const Program& program, const std::function<void(const Statement&)>& visit);
void for_each_statement(Program& program, const std::function<void(Statement&)>& visit);

// Visits the names that a statement's arguments use, without those in a scope's body.
void for_each_use(const Statement& statement, const std::function<void(const Name&)>& visit);
void for_each_use(Statement& statement, const std::function<void(Name&)>& visit);

// The first name that the statement's arguments use. Empty if they use none.
Name first_use(const Statement& statement);

std::vector<Name> defined_names(const Block& block);
// The names that a block or a function uses but does not define, in the order of first use. The
// names of called functions are among them.
std::vector<Name> free_names(const Block& block);
std::vector<Name> free_names(const Function& function);

// Counts the statements that compute or write tensors. Inputs, scopes, calls and backward passes do
// not count.
int op_count(const Program& program);

// Whether any statement of the program has this trait.
bool uses(const Program& program, Trait trait);

}  // namespace gradiff
