#include "triage/reduce/simplifications.h"

#include <algorithm>
#include <map>
#include <set>

#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using Edits = std::vector<Edit>;

bool differentiates(const Statement& statement) {
  return statement.is("backward") || statement.is("grad");
}

bool is_pure(const Statement& statement) {
  return statement.op->form == Form::kTensorOp && !statement.op->has(Trait::kInPlace);
}

// Calls `visit(index, statement)` from the last place to the first, since later statements are the
// likelier to be beside the point.
template <class Visit>
void for_each_place(Program program, Visit visit) {
  const std::vector<Place> all = places(program);
  for (const bool in_main : {true, false}) {
    for (size_t i = all.size(); i-- > 0;) {
      if ((all[i].owner == nullptr) == in_main) visit(i, all[i]);
    }
  }
}

template <class Change>
Edit at(size_t index, Change change) {
  return [=](Program& program) { change(program, places(program).at(index)); };
}

// `a; b; c` becomes `a`.
Edits cut_tail(const Program& program, Device /*device*/) {
  Edits edits;
  for (size_t keep = 1; keep < program.main.size(); ++keep) {
    const Statement& last = program.main[keep - 1];
    if (!is_pure(last)) edits.emplace_back([=](Program& p) { p.main.resize(keep); });
  }
  return edits;
}

// Each backward in the main block starts from that result of the latest call of `function`.
void differentiate_result(Program& program, const Name& function, size_t result,
                          const std::map<Name, Tensor>& types) {
  std::optional<Name> latest;
  for_each_statement(program.main, [&](Statement& each) {
    if (each.is("call") && each["function"].name() == function && result < each.results.size())
      latest = each.results[result];
    if (differentiates(each) && latest && types.contains(*latest) &&
        types.at(*latest).requires_grad()) {
      each["x"] = Ref{*latest};
      if (each.is("grad")) each["allow_unused"] = true;
    }
  });
  remove_dead_ops(program, program.main);
}

// `return a, b, c` becomes `return b`. Of many strands one is to blame, and alone each is cheap to
// try.
Edits keep_one_result(const Program& program, Device device) {
  Edits edits;
  const std::map<Name, Tensor> types = first_types(program, device);
  for (const Function& function : program.functions) {
    const size_t count = function.returns.size();
    for (size_t kept = 0; function.wrapper("compile") != nullptr && count > 2 && kept < count;
         ++kept) {
      edits.emplace_back([=, name = function.name](Program& p) {
        differentiate_result(p, name, kept, types);
        for (size_t other = count; other-- > 0;) {
          if (other != kept) remove_result(p, *p.function(name), other);
        }
      });
    }
  }
  return edits;
}

// `backward(sum(f(y)))` becomes `backward(y, gradient=c)`.
Edits shorten_losses(const Program& program, Device device) {
  Edits edits;
  const std::map<Name, Tensor> types = first_types(program, device);
  for_each_place(program, [&](size_t index, const Place& place) {
    if (!differentiates(place.statement()) || place.owner != nullptr) return;
    if (find_input(program, place.statement()["x"].name()) != nullptr) return;
    for (const Name& name : defined_names(program.main)) {
      if (name == place.statement()["x"].name()) break;
      if (!types.contains(name) || !types.at(name).requires_grad()) continue;
      edits.push_back(at(index, [=](Program& p, const Place& root) {
        root.statement()["x"] = Ref{name};
        remove_dead_ops(p, p.main);
      }));
    }
  });
  return edits;
}

// `return a, b` becomes `return a`, and `return c` becomes `return a` for an earlier `a`.
Edits shorten_functions(const Program& program, Device /*device*/) {
  Edits edits;
  for (size_t f = program.functions.size(); f-- > 0;) {
    const Function& function = program.functions[f];
    for (size_t r = 0; function.returns.size() > 1 && r < function.returns.size(); ++r) {
      edits.emplace_back([=](Program& p) { remove_result(p, p.functions[f], r); });
    }
    if (function.returns.size() != 1) continue;
    for (const Name& name : defined_names(function.body)) {
      if (name == function.returns[0]) break;
      edits.emplace_back([=](Program& p) { p.functions[f].returns = {name}; });
    }
  }
  return edits;
}

// `b = f(a)` becomes a new input `b`, so that all before it can go.
Edits replace_with_inputs(const Program& program, Device device) {
  Edits edits;
  const std::map<Name, Tensor> types = first_types(program, device);
  for_each_place(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    if (statement.results.size() != 1 || !types.contains(statement.results[0]) ||
        !is_used(program, statement.results[0]))
      return;
    edits.push_back(
        at(index, [like = types.at(statement.results[0])](Program& p, const Place& old) {
          const Name result = old.statement().results[0];
          replace(old, {});
          replace_uses(p, result, add_input(p, like));
        }));
  });
  return edits;
}

// A statement goes. If it was `b = f(a)`, what used `b` uses `a`, or goes too.
Edits remove_statements(const Program& program, Device /*device*/) {
  Edits edits;
  for_each_place(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    const bool is_used_here = std::ranges::any_of(
        statement.results, [&](const Name& name) { return is_used(program, name); });
    if (!is_used_here || place.owner == nullptr)
      edits.push_back(at(index, [](Program&, const Place& old) { replace(old, {}); }));
    if (!is_used_here) return;
    for_each_use(statement, [&](const Name& operand) {
      if (program.function(operand) != nullptr) return;
      edits.push_back(at(index, [=](Program& p, const Place& old) {
        const std::vector<Name> results = old.statement().results;
        replace(old, {});
        for (const Name& result : results) replace_uses(p, result, operand);
      }));
    });
  });
  return edits;
}

// `scope { a }` becomes `a`, a call becomes its function's body, and a wrapper goes.
Edits flatten(const Program& program, Device /*device*/) {
  Edits edits;
  for_each_place(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    if (statement.op->form == Form::kScope)
      edits.push_back(at(index, [](Program&, const Place& scope) { unwrap(scope); }));
    // Inlining an outermost compiled call would leave nothing compiled.
    const bool inlinable =
        statement.is("call") &&
        (place.owner != nullptr ||
         program.function(statement["function"].name())->wrapper("compile") == nullptr);
    if (inlinable) edits.push_back(at(index, inline_call));
    if (!statement.is("grad")) return;
    edits.push_back(at(index, [](Program&, const Place& old) {
      const Statement& grad = old.statement();
      replace(old, {make("backward", {grad["x"], grad["gradient"], grad["retain_graph"]})});
    }));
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

// All of autocast goes at once. One scope alone often cannot, since that makes an assumption false.
Edits drop_autocast(const Program& /*program*/, Device /*device*/) {
  return {[](Program& p) {
    for (size_t i = places(p).size(); i-- > 0;) {
      const Place place = places(p)[i];
      if (place.statement().is("autocast") || place.statement().is("with")) unwrap(place);
    }
    for (Function& function : p.functions) {
      if (Statement* compile = function.wrapper("compile"))
        (*compile)["backward_autocast"] = "same_as_forward";
    }
  }};
}

// `f(x, 0.5)` becomes `f(x)`, with the number in the body.
Edits inline_numbers(const Program& program, Device /*device*/) {
  Edits edits;
  for_each_place(program, [&](size_t /*index*/, const Place& place) {
    if (!place.statement().is("call")) return;
    const Function& callee = *program.function(place.statement()["function"].name());
    const Value::List arguments = place.statement()["arguments"].items();
    for (size_t i = 0; i < std::min(arguments.size(), callee.params.size()); ++i) {
      if (arguments[i].is<Ref>()) continue;
      edits.emplace_back([name = callee.name, param = Value(Ref{callee.params[i]}),
                          number = arguments[i]](Program& p) {
        for_each_statement(p.function(name)->body, [&](Statement& each) {
          std::ranges::replace(each.args, param, number);
        });
      });
    }
  });
  return edits;
}

// A function reads an input as a global: it gets it as an argument instead.
Edits pass_captures(const Program& program, Device /*device*/) {
  Edits edits;
  for (const Function& function : program.functions) {
    if (function.wrapper("module") != nullptr || !is_only_called(program, function)) continue;
    for (const Name& input : free_names(function)) {
      if (find_input(program, input) == nullptr) continue;
      edits.emplace_back([input, name = function.name](Program& p) {
        Function& callee = *p.function(name);
        callee.params.push_back(NameSource(p).next("p"));
        replace_uses(callee, input, callee.params.back());
        for_each_statement(p, [&](Statement& each) {
          if (each.is("call") && each["function"].name() == name)
            each["arguments"].as<Value::List>().emplace_back(Ref{input});
        });
      });
    }
  }
  return edits;
}

// Takes the results of each statement that it removes out of `known`, so that one pass drops whole
// chains. True if it removed any.
bool remove_orphans(Block& block, std::multiset<Name>& known) {
  bool removed = false;
  Block kept;
  for (Statement& statement : block) {
    bool is_orphan = false;
    for_each_use(std::as_const(statement),
                 [&](const Name& used) { is_orphan |= !known.contains(used); });
    removed |= is_orphan || remove_orphans(statement.body, known);
    if (!is_orphan) {
      kept.push_back(std::move(statement));
      continue;
    }
    for (const Name& result : statement.results) known.extract(result);
  }
  block = std::move(kept);
  return removed;
}

// Drops the statements that use a name that is gone.
void remove_orphans(Program& program) {
  for (bool removed = true; removed;) {
    std::vector<Name> names = defined_names(program.declarations);
    append(names, defined_names(program.main));
    for (const Function& function : program.functions) {
      append(names, {function.name});
      append(names, function.params);
      append(names, defined_names(function.body));
    }
    std::multiset<Name> known(names.begin(), names.end());
    removed = remove_orphans(program.main, known);
    for (Function& function : program.functions) removed |= remove_orphans(function.body, known);
  }
}

void fit_cotangents(Program& program, Device device) {
  // Adding an input moves none of these places.
  for (const Place& place : places(program)) {
    Statement& statement = place.statement();
    if (!differentiates(statement)) continue;
    const std::map<Name, Tensor> types = first_types(program, device);
    const auto root = types.find(statement["x"].name());
    if (root == types.end()) continue;
    Value& cotangent = statement["gradient"];
    const auto given = cotangent.is_none() ? types.end() : types.find(cotangent.name());
    if (given == types.end() ? root->second.numel() == 1
                             : given->second.shape == root->second.shape)
      continue;
    Tensor wanted = root->second;
    wanted.node.reset();
    cotangent = wanted.rank() == 0 ? kNone : Value(Ref{add_input(program, wanted)});
  }
}

}  // namespace

std::map<Name, Tensor> first_types(const Program& program, Device device) {
  std::map<Name, Tensor> types;
  Checker checker(program, device, Strictness::kLenient);
  checker.observe(
      [&](const Statement&, const Checker& now) {
        for (const Name& name : now.visible_tensors()) {
          if (!types.contains(name)) types.emplace(name, now.tensor(name));
        }
      },
      [&](const Statement& statement, const Checker& now) {
        for (const Name& name : statement.results) {
          if (std::holds_alternative<TensorId>(now.binding(name)))
            types.try_emplace(name, now.tensor(name));
        }
      });
  try {
    checker.run_program();
  } catch (const ProgramError&) {
  }
  return types;
}

Name add_input(Program& program, const Tensor& like) {
  Name name = NameSource(program).next("x");
  program.declarations.push_back(make_input(program, name, like, like.requires_grad()));
  return name;
}

const std::vector<Pass>& structural_passes() {
  static const std::vector<Pass> all{
      keep_one_result,     cut_tail,          drop_autocast, shorten_losses, shorten_functions,
      replace_with_inputs, remove_statements, flatten,       inline_numbers, pass_captures};
  return all;
}

void tidy(Program& program, Device device, bool keeps_dead_ops) {
  remove_orphans(program);
  for (Function& function : program.functions) {
    if (!keeps_dead_ops) remove_dead_ops(program, function.body);
  }
  remove_unused(program);
  fit_cotangents(program, device);
  remove_unused(program);
}

}  // namespace gradiff
