// `graph_break()`, which makes Dynamo end the graph that it is tracing and start another.
#include "program/build/builder.h"
#include "program/language/compilation.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

constexpr Feature kGraphBreak{.name = "graph_break",
                              .share = 0.2,
                              .description = "explicit graph breaks",
                              .is_costly = true,
                              .is_native = true,
                              .needs_dynamo = true};

}  // namespace

void declare_graph_break(Table& t) {
  t.group("action", Form::kAction);
  t.add("graph_break", "torch._dynamo.graph_break()")
      .does([](Checker& checker, const Statement&, const Args&) {
        checker.avoid(checker.context().fullgraph, "a graph break under fullgraph");
      })
      .compiles([](const Statement&, Compilation& summary) { ++summary.graphs; });
  t.generate(Slot::kBeforeOp, kGraphBreak, 0.2, [](Builder& b) { b.emit(make("graph_break")); });
}

}  // namespace gradiff
