#include "triage/calls/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "oracles/custom_op_fault.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Each try compiles the whole model again.
constexpr size_t kMostExclusionsTried = 3;

Workaround leaving_out(const Exclusion& exclusion) {
  const std::string also = exclusion.breaks_fullgraph ? ", and drop fullgraph=True" : "";
  if (exclusion.function.empty()) {
    const bool has_name = !exclusion.owner.empty();
    return {
        fmt::format("leave the module {} out of compilation{}. Put this before the first call{}",
                    exclusion.module, also, has_name ? "" : ", where model is your model"),
        {fmt::format("module = {}.get_submodule({})", has_name ? exclusion.owner : "model",
                     python_quote(exclusion.module)),
         "module.forward = torch.compiler.disable(module.forward)"}};
  }
  return {
      fmt::format("leave the function {} out of compilation{}. Put this above its def, at {}:{}",
                  exclusion.function, also, exclusion.file, exclusion.line),
      {"@torch.compiler.disable"}};
}

// Lists settings that each turn off an optional part of a compiler stage.
std::vector<Setting> switches_of(const Backend& backend) {
  if (!backend.is_inductor) return {};
  return {{"torch._inductor.config.pattern_matcher", "False"},
          {"torch._inductor.config.max_fusion_size", "1"}};
}

// Tries changes that would let the user train on, the least costly first, and returns the first
// that makes the call healthy. `first_backend` is the simplest backend that shows the divergence.
std::optional<Workaround> find_workaround(CallCheck& check, const std::string& first_backend) {
  if (!check.shows_when_compiled_afresh()) return std::nullopt;
  std::vector<Exclusion> exclusions = check.exclusions();
  exclusions.resize(std::min(exclusions.size(), kMostExclusionsTried));
  for (const Exclusion& exclusion : exclusions) {
    if (check.is_healthy_with({.excluded = exclusion})) return leaving_out(exclusion);
  }
  const Backend& backend = backend_named(first_backend);
  for (const Setting& setting : switches_of(backend)) {
    const CompilerChange change{.settings = {setting}};
    if (!check.retest(change).agrees() || !check.is_healthy_with(change)) continue;
    return Workaround{"change a setting. Put this before the first call",
                      {"import torch._inductor.config", setting.name + " = " + setting.value}};
  }
  // A third party's backend builds on one of gradiff's own, which users cannot name.
  const Backend* simpler = backend.is_third_party ? &default_backend() : backend.simpler;
  if (simpler == nullptr || !check.is_healthy_with({std::string(simpler->name)}))
    return std::nullopt;
  return Workaround{"give torch.compile a simpler backend, which makes slower code",
                    {"backend=" + python_quote(name_in_torch(simpler->name))}};
}

}  // namespace

bool add_origin(CallCheck& check, CheckReport& report) {
  try {
    report.origin = check.locate();
  } catch (const ReplayError& error) {
    report.origin = {check.call().place};
    report.notes.push_back(fmt::format("The search for the origin failed: {}.", error.what()));
    return false;
  }
  return true;
}

void add_workaround(CallCheck& check, CheckReport& report) {
  if (std::ranges::any_of(report.explanation.causes, &Cause::remedy_was_tried)) return;
  try {
    report.workaround = find_workaround(check, report.explanation.first_backend);
  } catch (const ReplayError& error) {
    report.notes.push_back(fmt::format("The search for a workaround failed: {}.", error.what()));
  }
}

bool blame_custom_op(Replayer& replayer, const CapturedCall& call, CheckReport& report) {
  try {
    const std::optional<PlacedCustomOpFault> found = replayer.check_custom_ops(call.id);
    if (!found) return false;
    report.explanation = {judge_custom_op(found->fault)};
    report.origin = {found->place,
                     Origin::Evidence::kCustomOp,
                     found->fault.check == CustomOpFault::Check::kBackward,
                     {},
                     found->part};
    if (report.origin->is_in_backward) {
      report.notes.push_back(
          fmt::format("If that backward is meant to differ from the derivative, put "
                      "gradiff_inexact_backward = [{}] at the top level of your file.",
                      python_quote(found->place.op)));
    }
    return true;
  } catch (const ReplayError& error) {
    report.notes.push_back(fmt::format("Your custom ops could not be checked: {}.", error.what()));
    return false;
  }
}

}  // namespace gradiff
