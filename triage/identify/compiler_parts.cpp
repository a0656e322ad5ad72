#include "triage/identify/compiler_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

enum class UsedBy : uint8_t { kAll, kPartitioner, kInductor, kCpp, kTriton };

struct Switch {
  std::string_view part;
  UsedBy used_by;
  // The setting that turns the part off, as `--config` takes it.
  std::string_view setting;
};

constexpr auto kSwitches = std::to_array<Switch>({
    {"partitioner: common subexpression elimination", UsedBy::kPartitioner, "functorch.cse=False"},
    {"scheduler: kernel fusion", UsedBy::kInductor, "inductor.max_fusion_size=1"},
    {"scheduler: in-place buffers", UsedBy::kInductor, "inductor.inplace_buffers=False"},
    {"scheduler: buffer reuse", UsedBy::kInductor, "inductor.allow_buffer_reuse=False"},
    {"scheduler: loop reordering", UsedBy::kTriton, "inductor.loop_ordering_after_fusion=False"},
    {"layouts: layout optimization", UsedBy::kInductor, "inductor.layout_optimization=False"},
    {"layouts: stride padding", UsedBy::kTriton, "inductor.comprehensive_padding=False"},
    {"codegen: C++ vectorization", UsedBy::kCpp, "inductor.cpp.simdlen=0"},
    {"codegen: constant and index propagation", UsedBy::kInductor,
     "inductor.constant_and_index_propagation=False"},
    {"codegen: unrolled reductions", UsedBy::kInductor, "inductor.unroll_reductions_threshold=1"},
    {"codegen: split reductions", UsedBy::kTriton, "inductor.split_reductions=False"},
    {"codegen: persistent reductions", UsedBy::kTriton,
     "inductor.triton.persistent_reductions=False"},
    {"codegen: Triton tiling", UsedBy::kTriton, "inductor.triton.max_tiles=1"},
    {"codegen: skipped half-precision casts", UsedBy::kInductor,
     "inductor.emulate_precision_casts=True"},
    // The partitioner saves each value that is further than this from the backward graph.
    {"partitioner: recomputation", UsedBy::kAll, "functorch.max_dist_from_bw=0"},
});

bool is_used_on(const Switch& each, const Target& target) {
  if (each.used_by == UsedBy::kAll) return true;
  if (each.used_by == UsedBy::kPartitioner) return !target.is_inductor();
  if (each.used_by == UsedBy::kTriton) return target.generates_triton();
  return target.is_inductor() && (each.used_by == UsedBy::kInductor || !target.generates_triton());
}

}  // namespace

PartKind kind_of_part(const std::string& part) {
  const std::string kind = part.substr(0, part.find(':'));
  if (kind == "pattern") return PartKind::kPattern;
  if (kind.ends_with("passes")) return PartKind::kPass;
  if (kind == "lowerings") return PartKind::kLowering;
  return kind == "decomposition" ? PartKind::kDecomposition : PartKind::kSetting;
}

void require_part(const std::string& part, const std::string& where) {
  if (part.starts_with("setting: "))
    throw InputError(where + ": name a setting in uses or cured_by, and not in blame");
  const size_t colon = part.find(": ");
  if (colon == std::string::npos)
    throw InputError(where + ": expected blame to be like 'lowerings: aten.sum.default'");
  // The names of ops, passes and patterns depend on the PyTorch, so only their kind is checked.
  if (kind_of_part(part) != PartKind::kSetting) return;
  std::vector<std::string> known =
      map_to_vector(kSwitches, [](const Switch& each) { return std::string(each.part); });
  if (contains(known, part)) return;
  for (const char* kind : {"pattern", "post_grad_passes", "lowerings", "decomposition"})
    known.push_back(kind + part.substr(colon));
  throw InputError(fmt::format("{}: the compiler has no part '{}'{}", where, printable(part),
                               suggestion(part, known)));
}

std::string op_of_part(const std::string& part) {
  const std::vector<std::string> pieces = split(part, '.');
  const bool has_op =
      contains(std::array{PartKind::kLowering, PartKind::kDecomposition}, kind_of_part(part));
  return has_op && pieces.size() > 1 ? pieces[1] : "";
}

std::vector<std::string> parts_with_settings(const Target& target) {
  std::vector<std::string> parts;
  for (const Switch& each : kSwitches) {
    if (is_used_on(each, target)) parts.emplace_back(each.part);
  }
  return parts;
}

Target without_parts(Target target, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    const auto* found = std::ranges::find(kSwitches, part, &Switch::part);
    if (found != kSwitches.end()) {
      target.settings.push_back(read_setting(std::string(found->setting), part));
      continue;
    }
    if (!target.skipped_parts) target.skipped_parts.emplace();
    target.skipped_parts->push_back(part);
  }
  return target;
}

std::string part_in_words(const std::string& part) {
  const size_t colon = part.find(": ");
  std::string name = colon == std::string::npos ? part : part.substr(colon + 2);
  if (name.ends_with(".default")) name.erase(name.rfind('.'));
  switch (kind_of_part(part)) {
    case PartKind::kPattern:
      return "the pattern " + name;
    case PartKind::kPass:
      return "the pass " + name;
    case PartKind::kLowering:
      return "the lowering of " + name;
    case PartKind::kDecomposition:
      return "the decomposition of " + name;
    case PartKind::kSetting:
      break;
  }
  return part.starts_with("setting") ? "the setting " + name : name;
}

}  // namespace gradiff
