// Predicates that stand in for "this program still diverges" in the reducer's tests. They use only
// the type checker's analysis of a program, so no engine has to run it.
#pragma once

#include <algorithm>
#include <set>
#include <string_view>
#include <variant>

#include "program/check/checker.h"
#include "triage/reduce/reducer.h"

namespace gradiff {

// Whether a gradient flows through the op in compiled code.
inline bool has_gradient_through(const Program& program, std::string_view op) {
  return std::ranges::any_of(check(program).facts().backward_steps, [&](const BackwardStep& step) {
    return step.op->name == op && !step.forward.compiled.empty();
  });
}

// Whether data that the op `from` made in compiled code reaches the op `to`, through results or
// through writes.
inline bool flows_between(const Program& program, std::string_view from, std::string_view to) {
  std::set<StorageId> tainted;
  bool arrived = false;
  Checker checker(program, Device::kCpu, Strictness::kLenient);
  checker.observe({}, [&](const Statement& statement, const Checker& now) {
    if (statement.op->form != Form::kTensorOp) return;
    bool is_tainted = op_name(statement) == from && !now.context().compiled.empty();
    for_each_use(statement, [&](const Name& used) {
      is_tainted |= tainted.contains(now.tensor(used).storage);
    });
    if (!is_tainted) return;
    arrived |= op_name(statement) == to;
    for (const Name& result : statement.results) tainted.insert(now.tensor(result).storage);
    if (statement.op->has(Trait::kInPlace))
      tainted.insert(now.tensor(statement.args[0].name()).storage);
  });
  checker.run_program();
  return arrived;
}

inline Reduced reduce_with(const Program& program, const StillFails& test) {
  return reduce(program, Device::kCpu, {test});
}

}  // namespace gradiff
