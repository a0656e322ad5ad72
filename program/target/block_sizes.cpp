#include "program/target/block_sizes.h"

#include "program/constructs/compiler/config.h"

namespace gradiff {

int64_t block_sizes_of(const Program& program, const Target& target) {
  const Value seed = config_value(program, "block_sizes");
  return seed.is_none() ? target.block_sizes : seed.as<int64_t>();
}

void set_block_sizes(Program& program, int64_t seed) {
  set_config_value(program, "block_sizes", seed);
}

}  // namespace gradiff
