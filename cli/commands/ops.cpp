#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "runtime/native/engine.h"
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

nlohmann::json custom_op_json(const CustomOp& op) {
  return {{"name", op.name},
          {"signature", op.schema},
          {"samples", op.samples.size()},
          {"limitation", op.limitation}};
}

void list_custom_ops(const std::vector<CustomOp>& ops) {
  fmt::print("\n{} from --import (the group 'custom'):\n", counted(ops.size(), "custom op"));
  for (const CustomOp& op : ops) {
    fmt::print("  {}: {}\n", printable(op.schema.empty() ? op.name : op.schema),
               counted(op.samples.size(), "sample"));
    if (!op.limitation.empty()) fmt::print("    {}\n", printable(op.limitation));
  }
}

}  // namespace

int ops_command(Options& options) {
  add_import_option(options);
  options.add("python", "PATH", "the Python that runs --import (default: as for 'gradiff fuzz')");
  options.parse();
  const std::vector<CustomOp> custom_ops = read_custom_ops(options, std::nullopt);
  const auto ops =
      filter(all_ops(), [](const Op* op) { return op->form == Form::kTensorOp && !op->printer; });
  if (options.has("json")) {
    const auto features = map_to_vector(all_features(), [](const Feature* feature) {
      return nlohmann::json{{"name", feature->name}, {"description", feature->description}};
    });
    print_json({{"ops", map_to_vector(ops, op_json)},
                {"features", features},
                {"custom_ops", map_to_vector(custom_ops, custom_op_json)}});
    return kNothingToActOn;
  }
  fmt::print("{} ops, by group (for --ops); the native engines have those with a *:\n", ops.size());
  list_by_group(ops);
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
