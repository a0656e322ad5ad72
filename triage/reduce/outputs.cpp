#include "triage/reduce/outputs.h"

#include <optional>
#include <utility>
#include <vector>

#include "support/containers.h"

namespace gradiff {
namespace {

bool calls(const Statement& statement, const Name& function) {
  return statement.has(Trait::kCall) && statement["function"].name() == function;
}

void start_from(Statement& backward, const Name& root) {
  backward["x"] = Ref{root};
  // The backward now starts from another tensor, which may not depend on all the inputs whose
  // gradients it asks for. Without `allow_unused`, that would be an error.
  if (backward.op->find_param("allow_unused")) backward["allow_unused"] = true;
}

// Makes each backward in `main` start from result number `result` of the closest call of `function`
// before it, if that result requires grad.
void differentiate_result(Program& program, const Name& function, size_t result,
                          const TensorsByName& types) {
  std::optional<Name> latest;
  for_each_statement(program.main, [&](Statement& each) {
    if (calls(each, function) && result < each.results.size()) latest = each.results[result];
    if (each.has(Trait::kDifferentiates) && latest && types.contains(*latest) &&
        types.at(*latest).requires_grad()) {
      start_from(each, *latest);
    }
  });
  remove_dead_ops(program, program.main);
}

}  // namespace

Edits keep_one_result(const Program& program, Device device) {
  Edits edits;
  for (const Function& function : program.functions) {
    const size_t count = function.returns.size();
    for (size_t kept = 0; function.has(Trait::kCompiles) && count > 2 && kept < count; ++kept) {
      edits.emplace_back([=, name = function.name](Program& p) {
        differentiate_result(p, name, kept, first_types(p, device));
        Function& callee = *p.function(name);
        callee.returns = {callee.returns[kept]};
        for_each_statement(p, [&](Statement& each) {
          if (calls(each, name) && kept < each.results.size()) each.results = {each.results[kept]};
        });
      });
    }
  }
  return edits;
}

Edits cut_tail(const Program& program, Device /*device*/) {
  Edits edits;
  for (size_t keep = 1; keep < program.main.size(); ++keep) {
    const Statement& last = program.main[keep - 1];
    if (!is_pure_op(last)) edits.emplace_back([=](Program& p) { p.main.resize(keep); });
  }
  return edits;
}

Edits shorten_losses(const Program& program, Device device) {
  Edits edits;
  const TensorsByName types = first_types(program, device);
  const std::vector<Name> names = defined_names(program.main);
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    if (!place.statement().has(Trait::kDifferentiates) || place.owner != nullptr) return;
    if (find_input(program, place.statement()["x"].name()) != nullptr) return;
    for (const Name& name : names) {
      if (name == place.statement()["x"].name()) break;
      if (!types.contains(name) || !types.at(name).requires_grad()) continue;
      edits.push_back(edit_at(index, [=](Program& p, const Place& root) {
        root.statement()["x"] = Ref{name};
        remove_dead_ops(p, p.main);
      }));
    }
  });
  return edits;
}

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

void make_only_output(Program& program, Name value, bool requires_grad) {
  NameSource names(program);
  // A function is defined before its callers, so one loop over the functions is enough to return
  // `value` through every level of calls up to `main`.
  for (Function& function : program.functions) {
    if (!contains(defined_names(function.body), value) || !is_only_called(program, function))
      continue;
    function.returns = {std::exchange(value, names.next("t"))};
    bool is_first_call = true;
    for_each_statement(program, [&](Statement& each) {
      if (calls(each, function.name))
        each.results = {std::exchange(is_first_call, false) ? value : names.next("t")};
    });
  }
  bool is_defined = false;
  for_each_statement(program.main, [&](Statement& each) {
    if (is_defined && each.has(Trait::kDifferentiates) && std::exchange(requires_grad, false))
      start_from(each, value);
    is_defined = is_defined || contains(each.results, value);
  });
  if (is_defined) remove_dead_ops(program, program.main);
}

}  // namespace gradiff
