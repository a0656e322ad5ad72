// `expect(...)`, with which a file states the verdict that `gradiff replay` should reach.
// program/target/expectation.h interprets these statements.
#include "program/language/table.h"

namespace gradiff {

void declare_expect(Table& t) {
  t.group("expectation", Form::kExpectation);
  t.add("expect")
      .arg("verdict", one_of({"agree", "diverge", "not_compiled", "invalid", "any"}))
      .option("backend", kNone, {Kind::kText})
      .option("device", kNone, one_of({"cpu", "cuda"}))
      .option("since", kNone, {Kind::kText})
      .option("before", kNone, {Kind::kText})
      .option("cause", kNone, {Kind::kText});
}

}  // namespace gradiff
