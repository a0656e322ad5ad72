// What a file says about itself: compiler settings that should not change results, and the verdict
// to expect.
#include <fmt/core.h>

#include "program/check/checker.h"
#include "program/language/table.h"
#include "support/text.h"

namespace gradiff {
namespace {

struct Knob {
  std::string name;
  // "_inductor" for `torch._inductor.config`. Empty for what gradiff itself reads.
  std::string package;
  Domain domain;
  // "triton." for `torch._inductor.config.triton`.
  std::string group = {};
};

Domain switched(bool value) {
  return {Kind::kFlag, [value](Draw&) { return Value(value); }};
}

// The draws give what is not PyTorch's default. A program is skipped on a PyTorch that lacks one.
const std::vector<Knob>& knobs() {
  static const std::vector<Knob> all{
      {"compiled_autograd", "_dynamo", {Kind::kFlag}},
      {"capture_scalar_outputs", "_dynamo", switched(true)},
      {"automatic_dynamic_shapes", "_dynamo", switched(false)},
      {"specialize_float", "_dynamo", switched(true)},
      {"activation_memory_budget", "_functorch", numbers({0.0, 0.0, 0.3, 0.7})},
      {"aggressive_recomputation", "_functorch", switched(true)},
      {"cse", "_functorch", switched(false)},
      {"donated_buffer", "_functorch", switched(false)},
      {"view_replay_for_aliased_outputs", "_functorch", switched(false)},
      {"enable_autograd_cache", "_functorch", switched(false)},
      {"fx_graph_cache", "_inductor", switched(false)},
      {"epilogue_fusion", "_inductor", switched(false)},
      {"layout_optimization", "_inductor", switched(false)},
      {"force_layout_optimization", "_inductor", switched(true)},
      {"emulate_precision_casts", "_inductor", switched(true)},
      {"fallback_random", "_inductor", {Kind::kFlag}},
      {"pattern_matcher", "_inductor", switched(false)},
      {"inplace_buffers", "_inductor", switched(false)},
      {"allow_buffer_reuse", "_inductor", switched(false)},
      {"aggressive_fusion", "_inductor", switched(true)},
      {"tf32", "", {Kind::kFlag, [](Draw& d) { return Value(d.rng().chance(0.5)); }}},
      {"conv_algorithm", "", integers(0, 7)},
      {"conv_channels_last", "", switched(true)},
      // From here on they matter only to Triton kernels, and are drawn only for those.
      {"block_sizes", "", integers(1, 999)},
      {"persistent_reductions", "_inductor", switched(false), "triton."},
      {"force_cooperative_reductions", "_inductor", switched(true), "triton."},
      {"multi_kernel", "_inductor", integers(2, 3), "triton."},
      {"mix_order_reduction_non_strict_mode", "_inductor", switched(true), "triton."},
      {"prefer_nd_tiling", "_inductor", switched(true), "triton."},
      {"tile_reductions", "_inductor", switched(true), "triton."},
      {"max_tiles", "_inductor", integers(1, 3), "triton."},
      {"coalesce_tiling_analysis", "_inductor", switched(false), "triton."},
      {"dense_indexing", "_inductor", switched(true), "triton."},
      {"use_block_ptr", "_inductor", switched(true), "triton."},
      {"use_tensor_descriptor", "_inductor", switched(true), "triton."},
      {"assume_aligned_inputs", "_inductor", switched(true)},
      {"native_matmul", "_inductor", switched(true), "triton."},
      {"combo_kernels", "_inductor", switched(true)},
      {"split_reductions", "_inductor", switched(false)},
      {"split_reductions_as_grid", "_inductor", switched(true), "triton."},
      {"unroll_reductions_threshold", "_inductor", integers(1, 2)},
      {"padding_stride_threshold", "_inductor", integers(0, 8)},
      {"max_autotune_pointwise", "_inductor", switched(true)},
  };
  return all;
}

std::string spell_config(const Spelling& s) {
  std::vector<std::string> lines;
  for (const Knob& knob : knobs()) {
    if (s.value(knob.name).is_none() || knob.package.empty()) continue;
    lines.push_back(fmt::format("torch.{}.config.{}{} = {}", knob.package, knob.group, knob.name,
                                s[knob.name]));
  }
  return join(lines, "\n");
}

}  // namespace

void declare_settings(Table& t) {
  t.group("setting", Form::kDeclaration);
  Op& config = t.add("config").spelled(spell_config);
  for (const Knob& knob : knobs()) config.option(knob.name, kNone, knob.domain);
  config.does([](Checker& checker, const Statement& statement, const Args&) {
    if (statement["compiled_autograd"] == true) checker.facts().compiled_autograd_flag = true;
  });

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
