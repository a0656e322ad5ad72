// How the native engines run function calls, wrappers such as `compile`, and hints to the compiler
// such as `graph_break`.
#include <vector>

#include "runtime/native/constructs/definitions.h"

namespace gradiff::native {
namespace {

void call_function(Interpreter& interpreter, const Statement& call) {
  const Function& function = *interpreter.program().function(call["function"].name());
  // Rejects a function with a wrapper that the native engines do not define, such as `checkpoint`.
  // The lookup throws Unsupported for it.
  for (const Statement& wrapper : function.wrappers) constructs().at(*wrapper.op);
  Frame locals;
  locals.reserve(function.params.size() + function.body.size());
  for (const Value& argument : call["arguments"].as<Value::List>()) {
    locals.emplace_back(&function.params[locals.size()], argument.is<Ref>()
                                                             ? interpreter.lookup(argument.name())
                                                             : Object(argument));
  }
  std::vector<Object> results;
  interpreter.in_frame(locals, [&] {
    interpreter.run_body(function);
    for (const Name& name : function.returns) results.push_back(interpreter.lookup(name));
  });
  for (size_t i = 0; i < call.results.size(); ++i) interpreter.define(call.results[i], results[i]);
}

}  // namespace

void define_functions(Constructs& table) {
  table.add("call", {.run = call_function});
  // These constructs change no value in an eager run, so they are accepted and do nothing.
  for (const char* name : {"compile", "module", "graph_break", "mark_dynamic"}) table.add(name);
}

}  // namespace gradiff::native
