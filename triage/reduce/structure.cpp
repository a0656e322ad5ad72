#include "triage/reduce/structure.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "support/containers.h"

namespace gradiff {
namespace {

// Replaces `from` with `to` among `values`, and within the lists among them at any depth.
void replace_within(Value::List& values, const Value& from, const Value& to) {
  for (Value& value : values) {
    if (value.is<Value::List>()) replace_within(value.as<Value::List>(), from, to);
    if (value == from) value = to;
  }
}

void unwrap_autocast(Block& block) {
  Block flat;
  for (Statement& statement : block) {
    unwrap_autocast(statement.body);
    if (statement.has(Trait::kSetsAutocast)) {
      append(flat, std::move(statement.body));
    } else {
      flat.push_back(std::move(statement));
    }
  }
  block = std::move(flat);
}

}  // namespace

Edits drop_autocast(const Program& /*program*/, Device /*device*/) {
  return {[](Program& p) {
    unwrap_autocast(p.main);
    for (Function& function : p.functions) {
      unwrap_autocast(function.body);
      if (Statement* compile = function.wrapper(Trait::kCompiles))
        (*compile)["backward_autocast"] = "same_as_forward";
    }
  }};
}

Edits replace_with_inputs(const Program& program, Device device) {
  Edits edits;
  const TensorsByName types = first_types(program, device);
  const UseCounts uses = count_uses(program);
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    if (statement.results.size() != 1 || !types.contains(statement.results[0]) ||
        !uses.contains(statement.results[0]))
      return;
    edits.push_back(
        edit_at(index, [like = types.at(statement.results[0])](Program& p, const Place& old) {
          const Name result = old.statement().results[0];
          replace(old, {});
          replace_uses(p, result, add_input(p, like));
        }));
  });
  return edits;
}

Edits remove_statements(const Program& program, Device /*device*/) {
  Edits edits;
  const UseCounts uses = count_uses(program);
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    const bool has_users = std::ranges::any_of(
        statement.results, [&](const Name& name) { return uses.contains(name); });
    if (!has_users || place.owner == nullptr)
      edits.push_back(edit_at(index, [](Program&, const Place& old) { replace(old, {}); }));
    if (!has_users) return;
    for_each_use(statement, [&](const Name& operand) {
      if (program.function(operand) != nullptr) return;
      edits.push_back(edit_at(index, [=](Program& p, const Place& old) {
        Renaming bypass;
        for (const Name& result : old.statement().results) bypass[result] = operand;
        replace(old, {});
        replace_uses(p, bypass);
      }));
    });
  });
  return edits;
}

Edits flatten(const Program& program, Device /*device*/) {
  Edits edits;
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    if (statement.op->form == Form::kScope)
      edits.push_back(edit_at(index, [](Program&, const Place& scope) { unwrap(scope); }));
    // A call from `main` to a compiled function is never inlined, because the function's ops would
    // then no longer be compiled.
    const bool inlinable =
        statement.has(Trait::kCall) &&
        (place.owner != nullptr ||
         program.function(statement["function"].name())->wrapper(Trait::kCompiles) == nullptr);
    if (inlinable) edits.push_back(edit_at(index, inline_call));
  });
  for (size_t f = 0; f < program.functions.size(); ++f) {
    for (ptrdiff_t w = 0;
         program.functions[f].wrappers.size() > 1 && w < std::ssize(program.functions[f].wrappers);
         ++w) {
      edits.emplace_back(
          [=](Program& p) { p.functions[f].wrappers.erase(p.functions[f].wrappers.begin() + w); });
    }
  }
  return edits;
}

Edits simplify_constructs(const Program& program, Device /*device*/) {
  Edits edits;
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    if (!statement.op->simplifications) return;
    for (Simplification& simplification : statement.op->simplifications(statement))
      edits.push_back(edit_at(index, std::move(simplification)));
  });
  return edits;
}

Edits inline_numbers(const Program& program, Device /*device*/) {
  Edits edits;
  for_each_place_backwards(program, [&](size_t /*index*/, const Place& place) {
    if (!place.statement().has(Trait::kCall)) return;
    const Function& callee = *program.function(place.statement()["function"].name());
    const Value::List arguments = place.statement()["arguments"].items();
    for (size_t i = 0; i < std::min(arguments.size(), callee.params.size()); ++i) {
      if (arguments[i].is<Ref>()) continue;
      edits.emplace_back([name = callee.name, param = Value(Ref{callee.params[i]}),
                          number = arguments[i]](Program& p) {
        for_each_statement(p.function(name)->body,
                           [&](Statement& each) { replace_within(each.args, param, number); });
      });
    }
  });
  return edits;
}

Edits pass_captures(const Program& program, Device /*device*/) {
  Edits edits;
  for (const Function& function : program.functions) {
    if (function.has(Trait::kModule) || !is_only_called(program, function)) continue;
    for (const Name& input : free_names(function)) {
      if (find_input(program, input) == nullptr) continue;
      edits.emplace_back([input, name = function.name](Program& p) {
        Function& callee = *p.function(name);
        callee.params.push_back(NameSource(p).next("p"));
        replace_uses(callee, input, callee.params.back());
        for_each_statement(p, [&](Statement& each) {
          if (each.has(Trait::kCall) && each["function"].name() == name)
            each["arguments"].as<Value::List>().emplace_back(Ref{input});
        });
      });
    }
  }
  return edits;
}

}  // namespace gradiff
