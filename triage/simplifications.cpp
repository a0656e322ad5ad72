#include "triage/simplifications.h"

#include <algorithm>
#include <map>
#include <set>

#include "program/checker.h"
#include "program/edit.h"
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

// Each name's tensor when it is first defined, as far as the program can be checked.
std::map<Name, Tensor> first_types(const Program& program, Device device) {
  std::map<Name, Tensor> types;
  Checker checker(program, device, Rigor::kLenient);
  checker.observe(
      [&](const Statement&, const Checker& now) {
        for (const Name& name : now.visible_tensors()) types.try_emplace(name, now.tensor(name));
      },
      [&](const Statement& statement, const Checker& now) {
        for (const Name& name : statement.results) {
          if (!statement.is("autocast_object")) types.try_emplace(name, now.tensor(name));
        }
      });
  try {
    checker.run_program();
  } catch (const ProgramError&) {
  }
  return types;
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

Name add_input(Program& program, const Tensor& like) {
  Name name = NameSource(program).next("x");
  program.declarations.push_back(make_input(program, name, like, like.requires_grad()));
  return name;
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

// Options go back to their defaults: all of a statement's at once, then one by one.
Edits reset_options(const Program& program, Device /*device*/) {
  Edits edits;
  size_t count = 0;
  const auto reset = [&](const std::vector<size_t>& params) {
    edits.emplace_back([params, wanted = count](Program& p) {
      size_t index = 0;
      for_each_statement(p, [&](Statement& statement) {
        if (index++ != wanted) return;
        for (const size_t i : params) statement.args[i] = *statement.op->params[i].default_value;
      });
    });
  };
  for_each_statement(program, [&](const Statement& statement) {
    std::vector<size_t> changed;
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Param& param = statement.op->params[i];
      // A plain sum is no simpler than a cotangent, and a seed is no simpler for being 0.
      const bool essential = param.name == "seed" || param.name == "gradient";
      if (param.default_value && !statement.has_default(i) && !essential) changed.push_back(i);
    }
    if (changed.size() > 1 && !statement.is("tensor")) reset(changed);
    for (const size_t i : changed) reset({i});
    ++count;
  });
  return edits;
}

// Inputs become float32 and normally distributed.
Edits simplify_inputs(const Program& program, Device /*device*/) {
  Edits edits;
  for (const DType from : {DType::kF64, DType::kF16, DType::kBF16}) {
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        if (!input.is("config") && input["dtype"] == from) input["dtype"] = DType::kF32;
      }
    });
  }
  for (size_t i = 0; i < program.declarations.size(); ++i) {
    const Statement& input = program.declarations[i];
    if (!input.is("tensor") || !is_float(*find_dtype(input["dtype"].word()))) continue;
    edits.emplace_back([=](Program& p) {
      Statement& old = p.declarations[i];
      const Statement plain = make("tensor", {old["dtype"], old["shape"], "normal"});
      for (const char* param : {"values", "scale", "shift", "high"}) old[param] = plain[param];
    });
  }
  return edits;
}

// Each size shrinks wherever it occurs, and inputs lose leading dims.
Edits shrink_shapes(const Program& program, Device /*device*/) {
  std::set<int64_t, std::greater<>> sizes;
  std::set<size_t, std::greater<>> ranks;
  for (const Statement& input : program.declarations) {
    if (!input.is("tensor")) continue;
    ranks.insert(input["shape"].items().size());
    for (const Value& size : input["shape"].items()) sizes.insert(size.as<int64_t>());
  }
  Edits edits;
  for (const size_t rank : ranks) {
    if (rank < 2) continue;
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        if (!input.is("tensor") || input["shape"].items().size() != rank) continue;
        input["shape"].as<Value::List>().erase(input["shape"].as<Value::List>().begin());
      }
    });
  }
  for (const int64_t size : sizes) {
    // Size 1 is a special case to the compiler, and no easier to read than 2.
    for (const int64_t smaller : std::set<int64_t>{2, 4, size / 2}) {
      if (smaller >= 2 && smaller < size)
        edits.emplace_back([=](Program& p) { resize(p, size, smaller); });
    }
  }
  return edits;
}

// Drops, one at a time, statements that use a name that is gone.
void remove_orphans(Program& program) {
  for (bool removed = true; removed;) {
    removed = false;
    std::vector<Name> known = defined_names(program.declarations);
    append(known, defined_names(program.main));
    for (const Function& function : program.functions) {
      append(known, {function.name});
      append(known, function.params);
      append(known, defined_names(function.body));
    }
    for (const Place& place : places(program)) {
      for_each_use(std::as_const(place.statement()),
                   [&](const Name& used) { removed = removed || !contains(known, used); });
      if (!removed) continue;
      replace(place, {});
      break;
    }
  }
}

void fit_cotangents(Program& program, Device device) {
  for (size_t index = 0; index < places(program).size(); ++index) {
    if (!differentiates(places(program)[index].statement())) continue;
    const std::map<Name, Tensor> types = first_types(program, device);
    Statement& statement = places(program)[index].statement();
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

const std::vector<Pass>& passes_in_order() {
  static const std::vector<Pass> all{
      cut_tail,          shorten_losses,  shorten_functions, replace_with_inputs,
      remove_statements, flatten,         inline_numbers,    pass_captures,
      reset_options,     simplify_inputs, shrink_shapes};
  return all;
}

void tidy(Program& program, Device device) {
  remove_orphans(program);
  for (Function& function : program.functions) remove_dead_ops(program, function.body);
  remove_unused(program);
  fit_cotangents(program, device);
  remove_unused(program);
}

}  // namespace gradiff
