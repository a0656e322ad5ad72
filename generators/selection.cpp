#include "generators/selection.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/containers.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

double read_weight(std::string_view text, std::string_view flag) {
  constexpr double kHeaviest = 1e6;
  const double weight = read_whole<double>(text).value_or(-1);
  if (weight >= 0 && weight <= kHeaviest) return weight;
  throw InputError(fmt::format("{}: expected a weight from 0 to 1e6, not '{}'", flag, text));
}

}  // namespace

const std::array<FeatureInfo, kFeatureCount>& all_features() {
  using enum Feature;
  static constexpr std::array<FeatureInfo, kFeatureCount> kAll{{
      {kAutocast, "autocast", 0.55, "autocast scopes, around and inside calls and backward"},
      {kAutocastObject, "autocast_object", 0.06,
       "autocast entered by hand or through a reused object"},
      {kFalseAssumption, "false_assumption", 0.18,
       "backward_pass_autocast left at its default or drawn at random"},
      {kGradMode, "grad_mode", 0.2, "no_grad, enable_grad, set_grad_enabled and inference_mode"},
      {kGraphBreak, "graph_break", 0.2, "explicit graph breaks"},
      {kNestedCall, "nested_call", 0.2, "functions, compiled or not, called from compiled ones"},
      {kCompileOptions, "compile_options", 0.3, "dynamic, fullgraph and mode"},
      {kConfig, "config", 0.2, "compiler settings that should not change results"},
      {kModule, "module", 0.2, "nn.Module with parameters and buffers"},
      {kModuleHook, "module_hook", 0.3, "forward and backward hooks on modules"},
      {kTensorHook, "tensor_hook", 0.1, "gradient and post-accumulate hooks"},
      {kGradFlags, "grad_flags", 0.1, "retain_grad, detach_ and requires_grad_"},
      {kCustomFunction, "custom_function", 0.12,
       "autograd.Function, with custom_fwd and mark_dirty"},
      {kCheckpoint, "checkpoint", 0.12, "activation checkpointing, reentrant or not"},
      {kInnerBackward, "inner_backward", 0.05,
       "backward or autograd.grad inside a compiled function"},
      {kSeveralBackwards, "several_backwards", 0.07,
       "retain_graph, accumulation, one backward an output"},
      {kCreateGraph, "create_graph", 0.02, "second derivatives"},
      {kUnusedOutput, "unused_output", 0.06,
       "outputs that get no gradient, and gradients between outputs"},
      {kLossScale, "loss_scale", 0.1, "a scaled loss"},
      {kCompiledAutograd, "compiled_autograd", 0.1,
       "compiled autograd, by flag, lambda or context manager"},
      {kCaughtError, "caught_error", 0.04,
       "an error that is raised inside scopes and caught outside"},
      {kRepeatCall, "repeat_call", 0.25, "one compiled function called again after a change"},
      {kScalarArgument, "scalar_argument", 0.25, "Python numbers as arguments"},
      {kWrite, "write", 0.25, "in-place ops and slice assignment"},
      {kAliasing, "aliasing", 0.2, "arguments and results that share memory"},
      {kLayout, "layout", 0.3,
       "transposed, strided, expanded and channels-last inputs and cotangents"},
      {kMixedDtypes, "mixed_dtypes", 0.25, "operands of different dtypes"},
      {kIntegerTensors, "integers", 0.1, "programs on integer and bool tensors"},
      {kEdgeShapes, "edge_shapes", 0.4, "sizes 0 and 1, equal sizes, vector widths and long axes"},
      {kEdgeValues, "edge_values", 0.2, "ties, exact bounds, signed zeros, tiny and huge values"},
      {kBlocks, "blocks", 0.25, "attention, conv-norm-activation and linear-activation blocks"},
  }};
  return kAll;
}

void Selection::Weights::read(std::string_view list, const std::vector<std::string>& known,
                              std::string_view flag) {
  for (const std::string& item : split(replace_all(std::string(list), " ", ""), ',')) {
    if (item.empty()) continue;
    const bool excluded = item.starts_with('-');
    const size_t equals = excluded ? std::string::npos : item.find('=');
    const std::string name = item.substr(excluded ? 1 : 0, equals);
    if (!contains(known, name)) {
      throw InputError(
          fmt::format("{}: 'gradiff ops' lists no '{}'{}", flag, name, suggestion(name, known)));
    }
    if (equals != std::string::npos) {
      by_name[name] = read_weight(std::string_view(item).substr(equals + 1), flag);
    } else {
      by_name[name] = excluded ? 0 : 1;
      only_named = only_named || !excluded;
    }
  }
}

std::optional<double> Selection::Weights::find(std::string_view name) const {
  const auto found = by_name.find(name);
  return found == by_name.end() ? std::nullopt : std::optional(found->second);
}

void Selection::select_ops(std::string_view list) {
  const auto ops = filter(all_ops(), [](const Op* op) { return op->form == Form::kTensorOp; });
  std::vector<std::string> known;
  for (const Op* op : ops) append(known, {op->name, op->group});
  ops_.read(list, known, "--ops");
  const auto computes = [&](const Op* op) {
    return weight(*op) > 0 && !op->has(Trait::kInPlace) && !op->has(Trait::kManual);
  };
  if (std::ranges::none_of(ops, computes))
    throw InputError("--ops: this leaves no op with a result");
}

void Selection::select_features(std::string_view list) {
  const auto name = [](const FeatureInfo& info) { return std::string(info.name); };
  features_.read(list, map_to_vector(all_features(), name), "--features");
}

void Selection::suggest(Feature feature, double weight) {
  const std::string_view name = all_features().at(static_cast<size_t>(feature)).name;
  features_.by_name.try_emplace(std::string(name), weight * features_.otherwise());
}

std::optional<double> Selection::stated_weight(const Op& op) const {
  const std::optional<double> own = ops_.find(op.name);
  return own ? own : ops_.find(op.group);
}

double Selection::weight(const Op& op) const {
  return stated_weight(op).value_or(ops_.otherwise());
}

bool Selection::excludes(const Op& op) const {
  return op.form == Form::kTensorOp && stated_weight(op) == 0.0;
}

double Selection::weight(Feature feature) const {
  const FeatureInfo& info = all_features().at(static_cast<size_t>(feature));
  const std::optional<double> stated = features_.find(info.name);
  // What is asked for by name should be in most programs, however rare it is by default.
  if (features_.only_named && stated == 1.0) return 0.9 / info.share;
  return stated.value_or(features_.otherwise());
}

}  // namespace gradiff
