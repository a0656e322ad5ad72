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

// Of the `.prog` format. A change to what existing text means needs a new number and a migration.
inline constexpr int kProgramFormat = 1;

// Counted from 1; 0 for statements that were not read from a file.
struct Location {
  int line = 0;
  int column = 0;
  // Where a statement stood is no part of what it is.
  bool operator==(const Location& /*other*/) const { return true; }
};

struct Statement;
using Block = std::vector<Statement>;

// `results = op(args) { body }`. Ops, scopes, inputs and calls all have this one shape.
struct Statement {
  std::vector<Name> results;
  const Op* op = nullptr;
  // One for each of the op's parameters, defaults included.
  std::vector<Value> args;
  Block body;
  Location location;

  bool is(std::string_view op_name) const { return op->name == op_name; }
  const Value& operator[](std::string_view param) const { return args[op->index_of(param)]; }
  Value& operator[](std::string_view param) { return args[op->index_of(param)]; }
  bool flag(std::string_view param) const { return (*this)[param].as<bool>(); }
  bool has_default(size_t index) const { return op->params[index].default_value == args[index]; }
  bool operator==(const Statement&) const = default;
};

using Keywords = std::initializer_list<std::pair<std::string_view, Value>>;

// A statement without results. `positional` fills the first parameters, and defaults the rest.
Statement make(std::string_view op, std::vector<Value> positional = {}, Keywords options = {});
Statement make_call(const Name& function, Value::List arguments);

struct Function {
  Name name;
  std::vector<Name> params;
  // `compile`, `module`, `checkpoint` or `autograd`.
  Block wrappers;
  Block body;
  std::vector<Name> returns;
  Location location;

  const Statement* wrapper(std::string_view op) const;
  Statement* wrapper(std::string_view op);
  bool operator==(const Function&) const = default;
};

// Each name is assigned once in `main` or in a function. A function sees the names of `main` and
// the functions before it.
struct Program {
  Block expectations;
  // Inputs and settings.
  Block declarations;
  std::vector<Function> functions;
  Block main;

  const Function* function(std::string_view name) const;
  Function* function(std::string_view name);
  bool operator==(const Program&) const = default;
};

// Visit in program order, a scope before its body. The program-wide ones leave out expectations.
void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit);
void for_each_statement(Block& block, const std::function<void(Statement&)>& visit);
void for_each_statement(const Program& program, const std::function<void(const Statement&)>& visit);
void for_each_statement(Program& program, const std::function<void(Statement&)>& visit);

// The names that a statement's own arguments use.
void for_each_use(const Statement& statement, const std::function<void(const Name&)>& visit);
void for_each_use(Statement& statement, const std::function<void(Name&)>& visit);

std::vector<Name> defined_names(const Block& block);
// Used but not defined there, in order of first use. Functions count as names.
std::vector<Name> free_names(const Block& block);
std::vector<Name> free_names(const Function& function);

// Statements that compute or write tensors. Inputs, scopes, calls and autograd's do not count.
int op_count(const Program& program);
bool uses(const Program& program, std::string_view op);
bool uses(const Program& program, Trait trait);

}  // namespace gradiff
