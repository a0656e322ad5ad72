#include "program/target/block_sizes.h"

#include <algorithm>

#include "program/ir/edit.h"
#include "program/language/table.h"

namespace gradiff {

int64_t block_sizes_of(const Program& program, const Target& target) {
  int64_t seed = target.block_sizes;
  for (const Statement& each : program.declarations) {
    if (each.is("config") && !each["block_sizes"].is_none())
      seed = each["block_sizes"].as<int64_t>();
  }
  return seed;
}

void set_block_sizes(Program& program, int64_t seed) {
  Block& declarations = program.declarations;
  if (std::ranges::none_of(declarations, [](const Statement& each) { return each.is("config"); }))
    declarations.insert(declarations.begin(), make("config"));
  for (Statement& each : declarations) {
    if (each.is("config")) each["block_sizes"] = seed;
  }
}

}  // namespace gradiff
