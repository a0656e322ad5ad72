// `gradiff coverage` shows which lines of PyTorch's compiler a campaign has reached.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/line_report.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "fuzz/focus/focus.h"
#include "support/containers.h"
#include "support/error.h"
#include "triage/store/store.h"

namespace gradiff {
namespace {

std::unordered_set<uint32_t> lines_reached(const Store& store, const std::string& torch_version) {
  std::unordered_set<uint32_t> ids;
  for (const std::string& name : store.corpus_names()) {
    const std::optional<CorpusEntry> entry = store.load_entry(name, torch_version);
    for (const SourceLine& line : entry ? entry->lines : std::vector<SourceLine>{})
      ids.insert(line.id);
  }
  return ids;
}

}  // namespace

int coverage_command(Options& options) {
  options.add_repeatable("focus", "PATH",
                         "list the lines of this file, folder or diff of PyTorch's source, instead "
                         "of a count for every file");
  add_torch_options(options);
  options.parse("a campaign folder", 1);
  Output output(options);
  const Store store = Store::open(options.operands().front(), output.warner());
  std::vector<FocusPart> parts;
  for (const std::string& argument : options.texts("focus")) append(parts, read_focus(argument));

  PyTorch torch(read_torch_options(options));
  const std::unordered_set<uint32_t> reached = lines_reached(store, torch.info().version);
  if (reached.empty()) {
    throw InputError(fmt::format(
        "{} holds no lines of PyTorch {}; give --python the one that the campaign ran with, which "
        "must be Python 3.12 or later",
        store.folder().string(), torch.info().version));
  }
  const SourceListing source = list_source_lines(
      torch, map_to_vector(parts, [](const FocusPart& part) { return part.path; }));
  const LineReport report(parts.empty() ? source.lines : Focus(parts, source).lines(), reached);
  output.say(report.text(/*with_ranges=*/!parts.empty()));
  output.say(
      fmt::format("The campaign reached {} in PyTorch {}.", report.total(), torch.info().version));
  if (std::ranges::none_of(source.lines, [&](auto& line) { return reached.contains(line.id); }))
    output.say("A campaign traces only the compiler's packages and the files of its own --focus.");
  if (output.json) print_json(report.json());
  return kNothingToActOn;
}

}  // namespace gradiff
