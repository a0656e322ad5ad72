#include "program/ir/edit.h"

#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include "support/containers.h"

namespace gradiff {
namespace {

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

void forget_uses(const Statement& statement, UseCounts& uses) {
  for_each_use(statement, [&](const Name& name) { --uses[name]; });
}

void remove_empty_scopes(Block& block, UseCounts& uses) {
  for (Statement& statement : block) remove_empty_scopes(statement.body, uses);
  std::erase_if(block, [&](const Statement& statement) {
    const bool is_empty = statement.op->form == Form::kScope && statement.body.empty();
    if (is_empty) forget_uses(statement, uses);
    return is_empty;
  });
}

// Erases each `items[i]` for which `erased[i]` is true. If `erased` is shorter than `items`, the
// remaining items are kept.
template <class T>
void erase_positions(std::vector<T>& items, const std::vector<bool>& erased) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i >= erased.size() || !erased[i]) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

// Maps each function's name to the statements that call it. Functions whose signature must not
// change, such as hooks and custom autograd functions, are left out.
std::unordered_map<Name, std::vector<Statement*>> calls_by_function(Program& program) {
  std::unordered_map<Name, std::vector<Statement*>> calls;
  for (const Function& function : program.functions) {
    if (function.wrapper(Trait::kCustomBackward) == nullptr) calls.try_emplace(function.name);
  }
  for_each_statement(program, [&](Statement& statement) {
    if (!statement.has(Trait::kCall)) {
      for_each_use(std::as_const(statement), [&](const Name& used) { calls.erase(used); });
    } else if (const auto found = calls.find(statement["function"].name()); found != calls.end()) {
      found->second.push_back(&statement);
    }
  });
  return calls;
}

void remove_unused_functions(Program& program, UseCounts& uses) {
  std::vector<bool> unused(program.functions.size());
  // A function is defined before its callers. Going backwards therefore also finds, in one pass,
  // the functions that only unused functions call.
  for (size_t i = program.functions.size(); i-- > 0;) {
    const Function& function = program.functions[i];
    unused[i] = uses[function.name] == 0;
    if (!unused[i]) continue;
    const auto forget = [&](const Statement& statement) { forget_uses(statement, uses); };
    for_each_statement(function.wrappers, forget);
    for_each_statement(function.body, forget);
    for (const Name& name : function.returns) --uses[name];
  }
  erase_positions(program.functions, unused);
}

void remove_unused_params(Program& program, UseCounts& uses) {
  const auto calls = calls_by_function(program);
  for (Function& function : program.functions) {
    const auto found = calls.find(function.name);
    if (found == calls.end()) continue;
    const std::vector<bool> unused =
        map_to_vector(function.params, [&](const Name& param) { return uses[param] == 0; });
    erase_positions(function.params, unused);
    for (Statement* call : found->second) {
      auto& arguments = (*call)["arguments"].as<Value::List>();
      for (size_t i = 0; i < std::min(arguments.size(), unused.size()); ++i) {
        if (unused[i] && arguments[i].is<Ref>()) --uses[arguments[i].name()];
      }
      erase_positions(arguments, unused);
    }
  }
}

// Whether ops with unused results must be kept. They must in a program with a `try`, where an op
// may be there only for the error that it raises.
bool may_need_dead_ops(const Program& program) { return uses(program, Trait::kCatchesErrors); }

// Removes the ops that write to no operand and whose results are unused. It goes backwards and
// updates the counts in `uses`, so one pass also removes ops that only fed the removed ones.
void remove_unused_ops(Block& block, UseCounts& uses) {
  std::vector<bool> unused(block.size());
  for (size_t i = block.size(); i-- > 0;) {
    Statement& statement = block[i];
    remove_unused_ops(statement.body, uses);
    unused[i] =
        is_pure_op(statement) &&
        std::ranges::all_of(statement.results, [&](const Name& name) { return uses[name] == 0; });
    if (unused[i]) forget_uses(statement, uses);
  }
  erase_positions(block, unused);
}

bool has_no_effect(const Statement& declaration, UseCounts& uses) {
  if (declaration.has(Trait::kSetting))
    return std::ranges::all_of(declaration.args, &Value::is_none);
  return uses[declaration.results.at(0)] == 0;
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
  std::ranges::sort(taken_);
}

Name NameSource::next(std::string_view prefix) {
  for (;;) {
    Name name = std::string(prefix) + std::to_string(counter_++);
    if (!std::ranges::binary_search(taken_, name)) return name;
  }
}

void make_names_unique(Program& program) {
  NameSource names(program);
  const std::vector<Name> globals = globals_of(program);
  std::unordered_set<Name> seen(globals.begin(), globals.end());
  for (Function& function : program.functions) {
    Renaming renaming;
    for (const Name& local : locals_of(function)) {
      if (!seen.insert(local).second) renaming[local] = names.next(local + "_");
    }
    rename(function, renaming);
  }
}

void renumber(Program& program, const std::string& stem) {
  Renaming renaming;
  std::unordered_map<char, int> counters;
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
  rename_everywhere(program, renaming);
}

void rename_everywhere(Program& program, const Renaming& renaming) {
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

void replace_uses(Program& program, const Renaming& renaming) {
  for_each_statement(program, [&](Statement& statement) {
    for_each_use(statement, [&](Name& used) { rename(used, renaming); });
  });
  for (Function& function : program.functions) {
    for (Name& returned : function.returns) rename(returned, renaming);
  }
}

UseCounts count_uses(const Program& program) {
  UseCounts uses;
  for (const Function& function : program.functions) {
    for (const Name& name : function.returns) ++uses[name];
  }
  for_each_statement(program, [&](const Statement& statement) {
    for_each_use(statement, [&](const Name& name) { ++uses[name]; });
  });
  return uses;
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

bool is_pure_op(const Statement& statement) {
  return statement.op->form == Form::kTensorOp && !statement.op->has(Trait::kInPlace);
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
    if (input.has(Trait::kSeeded)) seed = std::max(seed, input["seed"].as<int64_t>() % kSeeds);
  }
  Statement input = make(
      "tensor", {type.dtype, type.shape, is_differentiable(type.dtype) ? "normal" : "integers"},
      {{"seed", seed + 1}, {"requires_grad", requires_grad && is_differentiable(type.dtype)}});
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
  Renaming passed;
  for (size_t i = 0; i < arguments.size(); ++i) passed[callee.params[i]] = arguments[i].name();
  rename(callee, passed);
  replace(place, std::move(callee.body));
  Renaming returned;
  for (size_t i = 0; i < call.results.size(); ++i) returned[call.results[i]] = callee.returns[i];
  replace_uses(program, returned);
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
  bool only_called = function.wrapper(Trait::kCustomBackward) == nullptr;
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.has(Trait::kCall)) return;
    for_each_use(statement, [&](const Name& used) { only_called &= used != function.name; });
  });
  return only_called;
}

void remove_result(Program& program, Function& function, size_t index) {
  const auto offset = static_cast<ptrdiff_t>(index);
  function.returns.erase(function.returns.begin() + offset);
  for_each_statement(program, [&](Statement& statement) {
    const bool calls_it =
        statement.has(Trait::kCall) && statement["function"].name() == function.name;
    if (calls_it && index < statement.results.size())
      statement.results.erase(statement.results.begin() + offset);
  });
}

void remove_unused_results(Program& program, const std::function<bool(const Name&)>& is_wanted) {
  UseCounts uses = count_uses(program);
  const auto calls = calls_by_function(program);
  // Going backwards handles callers before the functions that they call. Once a caller stops
  // returning a value, the called function's result may be unused and can be removed as well.
  for (size_t f = program.functions.size(); f-- > 0;) {
    Function& function = program.functions[f];
    const auto found = calls.find(function.name);
    if (found == calls.end()) continue;
    std::vector<bool> unused(function.returns.size());
    for (size_t i = 0; i < unused.size(); ++i) {
      unused[i] = std::ranges::all_of(found->second, [&](const Statement* call) {
        return i < call->results.size() && uses[call->results[i]] == 0 &&
               !is_wanted(call->results[i]);
      });
      if (unused[i]) --uses[function.returns[i]];
    }
    erase_positions(function.returns, unused);
    for (Statement* call : found->second) erase_positions(call->results, unused);
  }
}

void remove_dead_ops(const Program& program, Block& block) {
  if (may_need_dead_ops(program)) return;
  UseCounts uses = count_uses(program);
  remove_unused_ops(block, uses);
}

void remove_dead_ops_from_functions(Program& program) {
  if (may_need_dead_ops(program)) return;
  UseCounts uses = count_uses(program);
  for (Function& function : program.functions) remove_unused_ops(function.body, uses);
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
  UseCounts uses = count_uses(program);
  remove_empty_scopes(program.main, uses);
  remove_unused_functions(program, uses);
  for (Function& function : program.functions) remove_empty_scopes(function.body, uses);
  remove_unused_params(program, uses);
  std::erase_if(program.declarations,
                [&](const Statement& declaration) { return has_no_effect(declaration, uses); });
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
