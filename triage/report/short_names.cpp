#include "triage/report/short_names.h"

#include <string>
#include <string_view>
#include <vector>

#include "program/ir/edit.h"
#include "support/containers.h"

namespace gradiff {
namespace {

// Names the first few of `names` with one of `letters` each, and any others with `stem` and a
// number.
void name_in_turn(const std::vector<Name>& names, std::string_view letters, const std::string& stem,
                  Renaming& renaming) {
  for (size_t i = 0; i < names.size(); ++i) {
    renaming[names[i]] = i < letters.size() ? std::string(1, letters[i])
                                            : stem + (i == 0 ? "" : std::to_string(i + 1));
  }
}

}  // namespace

void give_short_names(Program& program) {
  make_names_unique(program);
  std::vector<Name> cotangents;
  for_each_statement(program, [&](const Statement& statement) {
    if (!statement.has(Trait::kDifferentiates) || !statement["gradient"].is<Ref>()) return;
    const Name& name = statement["gradient"].name();
    if (find_input(program, name) != nullptr) append_unique(cotangents, name);
  });
  const std::vector<Name> inputs =
      filter(defined_names(program.declarations),
             [&](const Name& name) { return !contains(cotangents, name); });
  Renaming renaming;
  name_in_turn(inputs, "xyzw", "x", renaming);
  name_in_turn(cotangents, "", "dy", renaming);
  name_in_turn(map_to_vector(program.functions, [](const Function& each) { return each.name; }),
               "fgh", "f", renaming);
  for (const Function& function : program.functions) {
    name_in_turn(function.params, "abcde", "a", renaming);
    name_in_turn(defined_names(function.body), "uvpq", "t", renaming);
  }
  name_in_turn(defined_names(program.main), "", "out", renaming);
  rename_everywhere(program, renaming);
}

}  // namespace gradiff
