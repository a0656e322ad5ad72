#include "runtime/native/aot/options.h"

namespace gradiff::native {

CompilerOptions compiler_options(const Program& program, Faults faults) {
  using enum CompilerOptions::Recompute;
  CompilerOptions options{.faults = faults};
  for (const Statement& config : program.declarations) {
    if (!config.has(Trait::kSetting)) continue;
    if (config["cse"] == false) options.merge_subexpressions = false;
    if (config["emulate_precision_casts"] == true) options.elide_casts = false;
    if (config["epilogue_fusion"] == false) options.fuse_bias = false;
    const Value& budget = config["activation_memory_budget"];
    const double kept = budget.is_number() ? budget.number() : 1;
    if (config["aggressive_recomputation"] == true || kept < 1) options.recompute = kPointwise;
    if (kept == 0) options.recompute = kAll;
  }
  return options;
}

}  // namespace gradiff::native
