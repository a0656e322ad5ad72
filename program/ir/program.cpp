#include "program/ir/program.h"

#include <algorithm>

#include "support/containers.h"

namespace gradiff {
namespace {

// The `walk_` functions are templates so that the const and the mutable overloads of the public
// `for_each_` functions can share them.
template <class BlockType, class Visit>
void walk_block(BlockType& block, const Visit& visit) {
  for (auto& statement : block) {
    visit(statement);
    walk_block(statement.body, visit);
  }
}

template <class ProgramType, class Visit>
void walk_program(ProgramType& program, const Visit& visit) {
  walk_block(program.declarations, visit);
  for (auto& function : program.functions) {
    walk_block(function.wrappers, visit);
    walk_block(function.body, visit);
  }
  walk_block(program.main, visit);
}

template <class Values, class Visit>
void walk_refs(Values& values, const Visit& visit) {
  for (auto& value : values) {
    if (value.template is<Ref>()) visit(value.template as<Ref>().name);
    if (value.template is<Value::List>()) walk_refs(value.template as<Value::List>(), visit);
  }
}

template <class Items, class Matches>
auto* find_or_null(Items& items, Matches matches) {
  const auto found = std::ranges::find_if(items, matches);
  return found == items.end() ? nullptr : &*found;
}

void collect_uses(const Block& block, std::vector<Name>& used) {
  for_each_statement(block, [&](const Statement& statement) {
    for_each_use(statement, [&](const Name& name) { append_unique(used, name); });
  });
}

int count_statements(const Program& program, const std::function<bool(const Op&)>& matches) {
  int count = 0;
  for_each_statement(program, [&](const Statement& each) { count += matches(*each.op) ? 1 : 0; });
  return count;
}

}  // namespace

Statement make(std::string_view op, std::vector<Value> positional, Keywords options) {
  Statement statement;
  statement.op = &op_named(op);
  statement.args = std::move(positional);
  for (size_t i = statement.args.size(); i < statement.op->params.size(); ++i) {
    statement.args.push_back(statement.op->params[i].default_value.value());
  }
  for (const auto& [param, value] : options) statement[param] = value;
  return statement;
}

const std::string& op_name(const Statement& statement) {
  return statement.has(Trait::kOpaque) ? statement["callable"].word() : statement.op->name;
}

Statement make_call(const Name& function, Value::List arguments) {
  return make("call", {Ref{function}, std::move(arguments)});
}

const Statement* Function::wrapper(Trait trait) const {
  return find_or_null(wrappers, [&](const Statement& each) { return each.has(trait); });
}

Statement* Function::wrapper(Trait trait) {
  return find_or_null(wrappers, [&](const Statement& each) { return each.has(trait); });
}

const Function* Program::function(std::string_view name) const {
  return find_or_null(functions, [&](const Function& each) { return each.name == name; });
}

Function* Program::function(std::string_view name) {
  return find_or_null(functions, [&](const Function& each) { return each.name == name; });
}

void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit) {
  walk_block(block, visit);
}

void for_each_statement(Block& block, const std::function<void(Statement&)>& visit) {
  walk_block(block, visit);
}

void for_each_statement(const Program& program,
                        const std::function<void(const Statement&)>& visit) {
  walk_program(program, visit);
}

void for_each_statement(Program& program, const std::function<void(Statement&)>& visit) {
  walk_program(program, visit);
}

void for_each_use(const Statement& statement, const std::function<void(const Name&)>& visit) {
  walk_refs(statement.args, visit);
}

void for_each_use(Statement& statement, const std::function<void(Name&)>& visit) {
  walk_refs(statement.args, visit);
}

Name first_use(const Statement& statement) {
  Name first;
  for_each_use(statement, [&](const Name& used) { first = first.empty() ? used : first; });
  return first;
}

std::vector<Name> defined_names(const Block& block) {
  std::vector<Name> names;
  for_each_statement(block, [&](const Statement& statement) { append(names, statement.results); });
  return names;
}

std::vector<Name> free_names(const Block& block) {
  std::vector<Name> used;
  collect_uses(block, used);
  const std::vector<Name> defined = defined_names(block);
  return filter(std::move(used), [&](const Name& name) { return !contains(defined, name); });
}

std::vector<Name> free_names(const Function& function) {
  std::vector<Name> used;
  collect_uses(function.wrappers, used);
  collect_uses(function.body, used);
  for (const Name& name : function.returns) append_unique(used, name);
  std::vector<Name> defined = defined_names(function.body);
  append(defined, function.params);
  return filter(std::move(used), [&](const Name& name) { return !contains(defined, name); });
}

int op_count(const Program& program) {
  return count_statements(program, [](const Op& op) { return op.form == Form::kTensorOp; });
}

bool uses(const Program& program, Trait trait) {
  return count_statements(program, [&](const Op& each) { return each.has(trait); }) > 0;
}

}  // namespace gradiff
