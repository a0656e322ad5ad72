// `mark_dynamic(x, dim)`, which asks Dynamo to compile for any size of that dim.
#include "program/constructs/compiler/compile.h"
#include "program/language/compilation.h"
#include "program/language/table.h"

namespace gradiff {

void declare_mark_dynamic(Table& t) {
  t.group("action", Form::kAction);
  t.add("mark_dynamic", "torch._dynamo.maybe_mark_dynamic({x}, {dim})")
      .arg("x", {Kind::kTensor})
      .arg("dim", axis())
      .does([](Checker& checker, const Statement&, const Args& a) {
        require(a.x().rank() > 0 && a.dim() == a.integer("dim"), "a dim counted from the front");
        checker.avoid(checker.in_function(), "marking a tensor while it is traced");
      })
      .compiles([](const Statement&, Compilation& summary) { summary.has_dynamic_shapes = true; });
  t.generate(Slot::kSetUp, kCompileOptions, 0.1, [](Builder& b) {
    b.emit(make("mark_dynamic", {b.pick({kCommonDTypes, {1}}), 0}));
  });
}

}  // namespace gradiff
