#include "triage/report/page.h"

#include <nlohmann/json.hpp>

#include "program/language/compilation.h"
#include "program/text/text.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/assets.h"

namespace gradiff {
namespace {

using nlohmann::json;

// Returns the CSS class of the box that the page draws around a scope or a call.
std::string_view box_style(const Program& program, const Statement& statement) {
  if (statement.has(Trait::kSetsAutocast)) return "autocast";
  Compilation summary;
  if (statement.op->compilation) statement.op->compilation(statement, summary);
  const bool calls_compiled = statement.has(Trait::kCall) &&
                              program.function(statement["function"].name())->has(Trait::kCompiles);
  return summary.calls_compiler || calls_compiled ? "compile" : "plain";
}

// Returns a block as a JSON tree. A call's node holds the called function's body, so that the page
// can draw the nesting.
json outline(const Program& program, const Block& block) {
  json nodes = json::array();
  for (const Statement& statement : block) {
    json node{{"text", print(statement)},
              {"box", box_style(program, statement)},
              {"results", statement.results},
              {"uses", json::array()}};
    for_each_use(statement, [&](const Name& name) { node["uses"].push_back(name); });
    if (statement.op->form == Form::kScope) node["body"] = outline(program, statement.body);
    if (statement.has(Trait::kCall)) {
      const Function& function = *program.function(statement["function"].name());
      node.update({{"body", outline(program, function.body)},
                   {"params", function.params},
                   {"returns", function.returns},
                   {"arguments", json::array()},
                   {"wrappers", json::array()}});
      for (const Value& argument : statement["arguments"].items())
        node["arguments"].push_back(to_string(argument));
      for (const Statement& wrapper : function.wrappers) node["wrappers"].push_back(print(wrapper));
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

json details(const Store& store, const Finding& finding, const CommandFor& command_for,
             const Store::Warn& warn) {
  constexpr size_t kMostBytes = 1U << 20U;
  json entry = finding;
  entry.update({{"state", finding.state()}, {"marks", finding.marks}});
  entry["harm_rank"] = static_cast<int>(finding.harm);
  const Path folder = store.folder_of(finding.id);
  const auto text_of = [&](const char* name) {
    return std::filesystem::exists(folder / name) ? read_file(folder / name, kMostBytes) : "";
  };
  try {
    entry["repro"] = text_of("repro.py");
    entry["command"] = command_for(folder, finding);
    entry["errors"] = text_of("errors.tsv");
    Program program = load_program(folder / "case.prog");
    entry["program"] = print(program);
    program.main.insert(program.main.begin(), program.declarations.begin(),
                        program.declarations.end());
    entry["outline"] = outline(program, program.main);
  } catch (const InputError& error) {
    warn(std::string("skipped: ") + error.what());
  }
  return entry;
}

// Returns the reach of each compiler file in the PyTorch that the latest run tested.
json reach_of_latest_run(const Store& store, const std::vector<Run>& runs) {
  const std::string version = runs.empty() ? "" : runs.back().tested.torch;
  json files = json::array();
  for (const FileReach& each : store.reach_by_file(version))
    files.push_back({{"file", each.file}, {"lines", each.lines}, {"reached", each.reached}});
  return {{"torch", version}, {"files", files}};
}

}  // namespace

std::string render_page(const Store& store, const std::vector<Finding>& findings,
                        const CommandFor& command_for, const Store::Warn& warn) {
  const std::vector<Run> runs = store.runs();
  json data{{"name", std::filesystem::weakly_canonical(store.folder()).filename().string()},
            {"runs", runs},
            {"reach", reach_of_latest_run(store, runs)},
            {"flaky", store.flaky().size()},
            {"findings", json::array()}};
  for (const Finding& finding : findings)
    data["findings"].push_back(details(store, finding, command_for, warn));
  std::string page(asset("page.html"));
  page = replace_all(page, "/* page.css */", asset("page.css"));
  page = replace_all(page, "/* scripts */",
                     std::string(asset("drawings.js")) + std::string(asset("page.js")));
  // Every '<' in the data is escaped, so that no text from a finding can end the script element.
  return replace_all(
      page, "/* data */",
      replace_all(data.dump(-1, ' ', false, json::error_handler_t::replace), "<", "\\u003c"));
}

}  // namespace gradiff
