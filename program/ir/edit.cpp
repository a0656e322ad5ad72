#include "program/ir/edit.h"

#include <algorithm>
#include <map>

#include "support/containers.h"

namespace gradiff {
namespace {

using Renaming = std::map<Name, Name>;

void collect_places(Block& block, Function* owner, std::vector<Place>& found) {
  for (size_t i = 0; i < block.size(); ++i) {
    found.push_back({&block, i, owner});
    collect_places(block[i].body, owner, found);
  }
}

void rename(Name& name, const Renaming& renaming) {
  if (const auto found = renaming.find(name); found != renaming.end()) name = found->second;
}

void rename(Block& block, const Renaming& renaming) {
  for_each_statement(block, [&](Statement& statement) {
    for (Name& result : statement.results) rename(result, renaming);
    for_each_use(statement, [&](Name& used) { rename(used, renaming); });
  });
}

void rename(Function& function, const Renaming& renaming) {
  for (Name& param : function.params) rename(param, renaming);
  for (Name& returned : function.returns) rename(returned, renaming);
  rename(function.wrappers, renaming);
  rename(function.body, renaming);
}

std::vector<Name> locals_of(const Function& function) {
  std::vector<Name> locals = function.params;
  append(locals, defined_names(function.body));
  return locals;
}

std::vector<Name> globals_of(const Program& program) {
  std::vector<Name> globals = defined_names(program.declarations);
  append(globals, defined_names(program.main));
  for (const Function& function : program.functions) globals.push_back(function.name);
  return globals;
}

void remove_empty_scopes(Block& block) {
  for (Statement& statement : block) remove_empty_scopes(statement.body);
  std::erase_if(block, [](const Statement& statement) {
    return statement.op->form == Form::kScope && statement.body.empty();
  });
}

void remove_unused_params(Program& program, Function& function) {
  if (!is_only_called(program, function)) return;
  for (size_t i = function.params.size(); i-- > 0;) {
    if (is_used(program, function.params[i])) continue;
    function.params.erase(function.params.begin() + static_cast<ptrdiff_t>(i));
    for_each_statement(program, [&](Statement& statement) {
      if (!statement.is("call") || statement["function"].name() != function.name) return;
      auto& arguments = statement["arguments"].as<Value::List>();
      if (i < arguments.size()) arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(i));
    });
  }
}

// Goes from the back and keeps `use_counts` up to date, so that one pass drops whole chains.
void remove_unused_ops(Block& block, std::map<Name, int>& use_counts) {
  for (size_t i = block.size(); i-- > 0;) {
    Statement& statement = block[i];
    remove_unused_ops(statement.body, use_counts);
    const Op& op = *statement.op;
    if (op.form != Form::kTensorOp || op.has(Trait::kInPlace) ||
        std::ranges::any_of(statement.results,
                            [&](const Name& name) { return use_counts[name] > 0; })) {
      continue;
    }
    for_each_use(std::as_const(statement), [&](const Name& name) { --use_counts[name]; });
    block.erase(block.begin() + static_cast<ptrdiff_t>(i));
  }
}

bool is_idle(const Program& program, const Statement& declaration) {
  if (declaration.is("config")) return std::ranges::all_of(declaration.args, &Value::is_none);
  return !is_used(program, declaration.results.at(0));
}

}  // namespace

std::vector<Place> places(Program& program) {
  std::vector<Place> found;
  collect_places(program.main, nullptr, found);
  for (Function& function : program.functions) collect_places(function.body, &function, found);
  return found;
}

NameSource::NameSource(const Program& program) : taken_(globals_of(program)) {
  for (const Function& function : program.functions) append(taken_, locals_of(function));
}

Name NameSource::next(std::string_view prefix) {
  for (;;) {
    Name name = std::string(prefix) + std::to_string(counter_++);
    if (!contains(taken_, name)) return name;
  }
}

void make_names_unique(Program& program) {
  NameSource names(program);
  std::vector<Name> seen = globals_of(program);
  for (Function& function : program.functions) {
    Renaming renaming;
    for (const Name& local : locals_of(function)) {
      if (contains(seen, local)) renaming[local] = names.next(local + "_");
      seen.push_back(local);
    }
    rename(function, renaming);
  }
}

void renumber(Program& program, const std::string& stem) {
  Renaming renaming;
  std::map<char, int> counters;
  const auto assign = [&](const std::vector<Name>& names, char prefix) {
    for (const Name& name : names)
      renaming[name] = stem + prefix + std::to_string(counters[prefix]++);
  };
  assign(defined_names(program.declarations), 'x');
  for (const Function& function : program.functions) {
    assign({function.name}, 'f');
    assign(function.params, 'p');
    assign(defined_names(function.body), 't');
  }
  assign(defined_names(program.main), 't');
  rename(program.declarations, renaming);
  rename(program.main, renaming);
  for (Function& function : program.functions) {
    rename(function.name, renaming);
    rename(function, renaming);
  }
}

void freshen_locals(Function& function, NameSource& names) {
  Renaming renaming;
  for (const Name& local : locals_of(function)) renaming[local] = names.next("t");
  rename(function, renaming);
}

void replace_uses(Block& block, const Name& from, const Name& to) {
  for_each_statement(block, [&](Statement& statement) {
    for_each_use(statement, [&](Name& used) { used = used == from ? to : used; });
  });
}

void replace_uses(Function& function, const Name& from, const Name& to) {
  replace_uses(function.wrappers, from, to);
  replace_uses(function.body, from, to);
  std::ranges::replace(function.returns, Name(from), to);
}

void replace_uses(Program& program, const Name& from, const Name& to) {
  replace_uses(program.main, from, to);
  for (Function& function : program.functions) replace_uses(function, from, to);
}

bool is_used(const Program& program, const Name& name) {
  bool used = std::ranges::any_of(program.functions, [&](const Function& function) {
    return contains(function.returns, name);
  });
  for_each_statement(program, [&](const Statement& statement) {
    for_each_use(statement, [&](const Name& each) { used |= each == name; });
  });
  return used;
}

const Statement* find_input(const Program& program, const Name& name) {
  const auto found = std::ranges::find_if(
      program.declarations, [&](const Statement& each) { return contains(each.results, name); });
  return found == program.declarations.end() ? nullptr : &*found;
}

Statement* find_input(Program& program, const Name& name) {
  return const_cast<Statement*>(find_input(std::as_const(program), name));
}

Statement make_input(const Program& program, const Name& name, const TensorType& type,
                     bool requires_grad) {
  constexpr int64_t kSeeds = int64_t{1} << 32U;
  int64_t seed = 0;
  for (const Statement& input : program.declarations) {
    if (input.is("tensor")) seed = std::max(seed, input["seed"].as<int64_t>() % kSeeds);
  }
  Statement input =
      make("tensor", {type.dtype, type.shape, is_float(type.dtype) ? "normal" : "integers"},
           {{"seed", seed + 1}, {"requires_grad", requires_grad && is_float(type.dtype)}});
  input.results = {name};
  return input;
}

void replace(const Place& place, Block statements) {
  place.block->insert(place.block->erase(place.position()), std::move_iterator(statements.begin()),
                      std::move_iterator(statements.end()));
}

void unwrap(const Place& place) { replace(place, std::move(place.statement().body)); }

bool inline_call(Program& program, const Place& place) {
  const Statement call = place.statement();
  const Value::List arguments = call["arguments"].items();
  if (!std::ranges::all_of(arguments, &Value::is<Ref>)) return false;
  Function callee = *program.function(call["function"].name());
  if (arguments.size() != callee.params.size() || call.results.size() > callee.returns.size())
    return false;
  NameSource names(program);
  freshen_locals(callee, names);
  for (size_t i = 0; i < arguments.size(); ++i) {
    replace_uses(callee, callee.params[i], arguments[i].name());
  }
  replace(place, std::move(callee.body));
  for (size_t i = 0; i < call.results.size(); ++i) {
    replace_uses(program, call.results[i], callee.returns[i]);
  }
  return true;
}

Statement close_over(const Program& program, Function& function, const std::vector<Name>& captured,
                     NameSource& names) {
  Value::List arguments;
  for (const Name& name : free_names(function)) {
    if (program.function(name) != nullptr || contains(captured, name)) continue;
    function.params.push_back(names.next("p"));
    replace_uses(function, name, function.params.back());
    arguments.emplace_back(Ref{name});
  }
  return make_call(function.name, std::move(arguments));
}

bool is_only_called(const Program& program, const Function& function) {
  bool only_called = function.wrapper("autograd") == nullptr;
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.is("call")) return;
    for_each_use(statement, [&](const Name& used) { only_called &= used != function.name; });
  });
  return only_called;
}

void remove_result(Program& program, Function& function, size_t index) {
  const auto offset = static_cast<ptrdiff_t>(index);
  function.returns.erase(function.returns.begin() + offset);
  for_each_statement(program, [&](Statement& statement) {
    const bool calls_it = statement.is("call") && statement["function"].name() == function.name;
    if (calls_it && index < statement.results.size())
      statement.results.erase(statement.results.begin() + offset);
  });
}

void remove_dead_ops(const Program& program, Block& block) {
  // Where errors are caught, an op may be there for its error alone.
  if (uses(program, "try")) return;
  std::map<Name, int> use_counts;
  for (const Function& function : program.functions) {
    for (const Name& name : function.returns) ++use_counts[name];
  }
  for_each_statement(program, [&](const Statement& statement) {
    for_each_use(statement, [&](const Name& name) { ++use_counts[name]; });
  });
  remove_unused_ops(block, use_counts);
}

std::vector<Name> names_reached(const Program& program, const Function& function) {
  std::vector<Name> names = free_names(function);
  for (size_t i = 0; i < names.size(); ++i) {
    const Function* callee = program.function(names[i]);
    if (callee == nullptr) continue;
    for (const Name& name : free_names(*callee)) append_unique(names, name);
  }
  return names;
}

void sort_functions(Program& program) {
  std::vector<Name> visited;
  std::vector<Function> sorted;
  const std::function<void(const Function&)> visit = [&](const Function& function) {
    if (contains(visited, function.name)) return;
    visited.push_back(function.name);
    for (const Name& name : free_names(function)) {
      if (const Function* callee = program.function(name)) visit(*callee);
    }
    sorted.push_back(function);
  };
  for (const Function& function : program.functions) visit(function);
  program.functions = std::move(sorted);
}

void remove_unused(Program& program) {
  remove_empty_scopes(program.main);
  // Callers come last, so one pass from the back drops whole chains.
  for (size_t i = program.functions.size(); i-- > 0;) {
    if (is_used(program, program.functions[i].name)) continue;
    program.functions.erase(program.functions.begin() + static_cast<ptrdiff_t>(i));
  }
  for (Function& function : program.functions) {
    remove_empty_scopes(function.body);
    remove_unused_params(program, function);
  }
  program.declarations = filter(program.declarations, [&](const Statement& declaration) {
    return !is_idle(program, declaration);
  });
}

void resize(Program& program, int64_t from, int64_t to) {
  for_each_statement(program, [&](Statement& statement) {
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const std::string& param = statement.op->params[i].name;
      Value& value = statement.args[i];
      if (param == "high" && value == from) value = to;
      if (!param.ends_with("shape") || !value.is<Value::List>()) continue;
      std::ranges::replace(value.as<Value::List>(), Value(from), Value(to));
    }
  });
}

}  // namespace gradiff
