#include "program/language/compilation.h"

namespace gradiff {

Compilation compilation_of(const Program& program) {
  Compilation summary;
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.op->compilation) statement.op->compilation(statement, summary);
  });
  return summary;
}

}  // namespace gradiff
