#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "program/language/aten_names.h"
#include "runtime/native/engine.h"
#include "runtime/torch/samples/opinfo.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

void list_by_group(const std::vector<const Op*>& ops) {
  std::vector<std::string> groups;
  for (const Op* op : ops) append_unique(groups, op->group);
  for (const std::string& group : groups) {
    fmt::print("  {}\n", group);
    for (const Op* op : ops) {
      if (op->group == group)
        fmt::print("  {} {}\n", has_native_definition(*op) ? '*' : ' ', signature(*op));
    }
  }
}

nlohmann::json op_json(const Op* op) {
  return {{"name", op->name},
          {"native", has_native_definition(*op)},
          {"group", op->group},
          {"signature", signature(*op)}};
}

nlohmann::json custom_op_json(const SampledOp& op) {
  return {{"name", op.name},
          {"signature", op.schema},
          {"samples", op.samples.size()},
          {"limitation", op.limitation}};
}

// OpInfo's ops, divided as the listing shows them.
struct OpInfoListing {
  std::vector<const SampledOp*> added, left_out;
  // How many of the ops are declared too, and so only add samples.
  size_t declared = 0;

  explicit OpInfoListing(const OpInfo& opinfo) {
    for (const SampledOp& op : opinfo.ops) {
      if (!declared_ops_for(op.name).empty()) {
        declared += op.samples.empty() ? 0 : 1;
      } else {
        (op.samples.empty() ? left_out : added).push_back(&op);
      }
    }
  }
};

nlohmann::json opinfo_op_json(const SampledOp* op) {
  return {{"name", op->name},
          {"native", false},
          {"group", "opinfo"},
          {"signature", op->name + "(...)"},
          {"samples", op->samples.size()},
          {"error_inputs", op->rejected.size()},
          {"structure_only", op->is_structure_only}};
}

nlohmann::json left_out_json(const SampledOp* op) {
  return {{"name", op->name}, {"reason", op->limitation}};
}

void list_opinfo(const OpInfoListing& listing) {
  fmt::print(
      "\n{} further ops from PyTorch's OpInfo (the group 'opinfo'), which also has samples for {} "
      "above:\n",
      listing.added.size(), listing.declared);
  for (const SampledOp* op : listing.added) {
    fmt::print("    {}: {}{}\n", printable(op->name), counted(op->samples.size(), "sample"),
               op->is_structure_only ? ", compared in structure only" : "");
  }
  fmt::print("\n{} of OpInfo that programs cannot call:\n", counted(listing.left_out.size(), "op"));
  for (const SampledOp* op : listing.left_out)
    fmt::print("    {}: {}\n", printable(op->name), printable(op->limitation));
}

void list_custom_ops(const std::vector<SampledOp>& ops) {
  fmt::print("\n{} from --import (the group 'custom'):\n", counted(ops.size(), "custom op"));
  for (const SampledOp& op : ops) {
    fmt::print("  {}: {}\n", printable(op.schema.empty() ? op.name : op.schema),
               counted(op.samples.size(), "sample"));
    if (!op.limitation.empty()) fmt::print("    {}\n", printable(op.limitation));
  }
}

}  // namespace

int ops_command(Options& options) {
  add_import_option(options);
  options.add("python", "PATH",
              "the Python that supplies OpInfo and runs --import (default: as for 'gradiff fuzz')");
  options.parse();
  const std::vector<SampledOp> custom_ops = read_custom_ops(options, std::nullopt);
  Output output(options);
  const OpInfo opinfo =
      read_opinfo(choose_python(options.text("python")), Device::kCpu, output.warner());
  if (!opinfo.absence.empty()) output.warner()(opinfo.warning());
  const OpInfoListing listing(opinfo);
  const auto ops =
      filter(all_ops(), [](const Op* op) { return op->form == Form::kTensorOp && !op->printer; });
  if (options.has("json")) {
    const auto features = map_to_vector(all_features(), [](const Feature* feature) {
      return nlohmann::json{{"name", feature->name}, {"description", feature->description}};
    });
    std::vector<nlohmann::json> all = map_to_vector(ops, op_json);
    append(all, map_to_vector(listing.added, opinfo_op_json));
    print_json({{"ops", all},
                {"opinfo",
                 {{"available", opinfo.absence.empty()},
                  {"left_out", map_to_vector(listing.left_out, left_out_json)}}},
                {"features", features},
                {"custom_ops", map_to_vector(custom_ops, custom_op_json)}});
    return kNothingToActOn;
  }
  fmt::print("{} ops (for --ops). These {} are declared; the native engines have those with a *:\n",
             ops.size() + listing.added.size(), ops.size());
  list_by_group(ops);
  if (opinfo.absence.empty()) list_opinfo(listing);
  fmt::print("\nThe rest of the language:\n");
  list_by_group(
      filter(all_ops(), [](const Op* op) { return op->form != Form::kTensorOp && !op->printer; }));
  fmt::print("\n{} features (for --features):\n", all_features().size());
  for (const Feature* feature : all_features())
    fmt::print("  {:<20}{}\n", feature->name, feature->description);
  if (options.has("import")) list_custom_ops(custom_ops);
  return kNothingToActOn;
}

}  // namespace gradiff
