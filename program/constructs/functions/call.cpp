// A call of one of the program's functions, written `y = f(a, b)`. The function's wrappers decide
// what the call means and how it is spelled.
#include "program/constructs/functions/call.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/build/functions.h"
#include "program/check/callees.h"
#include "program/constructs/compiler/compile.h"
#include "program/language/table.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

void run_call(Checker& checker, const Statement& statement, const Args& /*args*/) {
  const Function& function = checker.function(statement["function"].name());
  const auto bind = [&](const Value& item) {
    return item.is<Ref>() ? checker.binding(item.name()) : Binding(item);
  };
  Call call{function, map_to_vector(statement["arguments"].items(), bind),
            callee_context(checker, function)};
  const auto invoker = std::ranges::find_if(
      function.wrappers, [](const Statement& each) { return bool(each.op->wrapper.invoke); });
  if (invoker != function.wrappers.end()) {
    invoker->op->wrapper.invoke(checker, *invoker, call);
  } else {
    call.results = checker.invoke(function, call.arguments, call.context);
  }
  for (const Statement& wrapper : function.wrappers) {
    if (wrapper.op->wrapper.leave) wrapper.op->wrapper.leave(checker, wrapper, call);
  }
  checker.define_results(statement, call.results);
}

size_t count_call_results(const Statement& call, const Checker& checker) {
  return checker.function(call["function"].name()).returns.size();
}

std::string print_call(const Statement& call) {
  const auto print_value = [](const Value& value) { return to_string(value); };
  return fmt::format("{}({})", call["function"].name(),
                     join(map_to_vector(call["arguments"].items(), print_value)));
}

void lift_call(PythonWriter& out, const Statement& statement) {
  const Function& callee = *out.program().function(statement["function"].name());
  PythonCall call{out.name(callee.name), out.spell(statement).items("arguments")};
  for (const Statement& wrapper : callee.wrappers) {
    if (wrapper.op->wrapper.call) wrapper.op->wrapper.call(out, wrapper, call);
  }
  const auto write = [&] { out.assign(statement, call.callee + "(" + join(call.arguments) + ")"); };
  call.context_manager.empty() ? write() : out.suite("with " + call.context_manager + ":", write);
}

std::vector<std::string> call_terms(const Statement& call, const Program& program) {
  int calls = 0;
  for_each_statement(program, [&](const Statement& other) {
    calls += other.op == call.op && other["function"] == call["function"] ? 1 : 0;
  });
  std::vector<std::string> terms;
  if (calls > 1) terms.emplace_back("a second call");
  if (std::ranges::any_of(call["arguments"].items(), &Value::is_number))
    terms.emplace_back("a number argument");
  return terms;
}

void add_nested_call(Builder& b, const Fill& fill) {
  Block wrappers;
  if (b.rng().chance(0.5)) wrappers.push_back(draw_compile(b));
  call_new_function(b, std::move(wrappers), fill);
}

}  // namespace

void declare_call(Table& t) {
  t.group("action", Form::kAction);
  t.add("call")
      .arg("function", {Kind::kName})
      .arg("arguments", {Kind::kOperands})
      .with(Trait::kCall)
      .does(run_call)
      .counts_results(count_call_results)
      .printed(print_call)
      .lifted(lift_call)
      .identified(call_terms);
  t.generate(Slot::kAroundOps, kNestedCall, 0.3, add_nested_call);
}

}  // namespace gradiff
