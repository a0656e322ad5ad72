#include "cli/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <nlohmann/json.hpp>

#include "support/text.h"

namespace gradiff {
namespace {

// Returns a sentence that lists the ops that a backend declined most often.
std::string describe_declines(const Counts& counts) {
  constexpr size_t kMostListed = 8;
  std::vector<std::pair<std::string, uint64_t>> ops(counts.declined.begin(), counts.declined.end());
  std::ranges::stable_sort(ops, std::greater(), [](const auto& each) { return each.second; });
  uint64_t total = 0;
  std::vector<std::string> listed;
  for (const auto& [op, count] : ops) {
    total += count;
    if (listed.size() < kMostListed) listed.push_back(fmt::format("{} ({})", op, count));
  }
  if (ops.size() > kMostListed)
    listed.push_back(fmt::format("and {} more", ops.size() - kMostListed));
  const char* advice =
      2 * total > counts.programs ? " List the ops that it supports with --ops." : "";
  return printable(fmt::format("The backend declined {}, for {}.{}", counted(total, "program"),
                               join(listed), advice));
}

}  // namespace

Run total_of(const Store& store) {
  Run total;
  for (const Run& run : store.runs()) {
    total.counts += run.counts;
    total.seconds += run.seconds;
  }
  return total;
}

nlohmann::json summary_json(const Store& store, const Run& run,
                            const std::vector<Finding>& findings) {
  nlohmann::json json = run.counts;
  json.update({{"seconds", run.seconds},
               {"pending", list_folder(store.folder() / "pending").size()},
               {"findings", nlohmann::json::array()}});
  for (const Finding& finding : findings) {
    json["findings"].emplace_back(finding).update(
        {{"state", finding.state()}, {"marks", finding.marks}});
  }
  return json;
}

void say_summary(Output& output, const Store& store, const Run& run,
                 const std::vector<Finding>& findings, size_t most) {
  const Counts& counts = run.counts;
  output.say(fmt::format("{} in {:.0f} s: {} valid, {}, {} inconclusive{}.",
                         counted(counts.programs, "program"), run.seconds, counts.valid,
                         counted(counts.comparisons, "comparison"), counts.inconclusive,
                         counts.skipped > 0 ? fmt::format(", {} skipped", counts.skipped) : ""));
  if (!counts.declined.empty()) output.say(describe_declines(counts));
  if (counts.rejected > 0) {
    output.say(fmt::format("{} that eager rejects {} compiled too.",
                           counted(counts.rejected, "more program"),
                           counts.rejected == 1 ? "was" : "were"));
  }
  if (const size_t flaky = store.flaky().size(); flaky > 0) {
    output.say(fmt::format("{} did not repeat in a fresh process; see {}.",
                           counted(flaky, "flaky divergence"),
                           (store.folder() / "flaky").string()));
  }
  if (const size_t pending = list_folder(store.folder() / "pending").size(); pending > 0) {
    output.say(
        fmt::format("{} still to be reduced; another campaign in this folder goes on from there.",
                    counted(pending, "divergence")));
  }
  const auto is_new = [](const Finding& finding) { return finding.state() == "new"; };
  output.say(fmt::format("{}, {} new.", counted(findings.size(), "finding"),
                         std::ranges::count_if(findings, is_new)));
  if (findings.empty()) return;

  constexpr std::string_view kRow = "\n  {:<14}{:<11}{:<14}{:>3}{:>6}  {}";
  std::string table = fmt::format(kRow, "id", "state", "kind", "ops", "hits", "title");
  for (const Finding& finding : std::span(findings).first(std::min(most, findings.size()))) {
    const std::string state =
        output.results.paint(is_new(finding) ? Colour::kRed : Colour::kNone,
                             fmt::format("{:<11}", printable(finding.state())));
    table += fmt::format(kRow, printable(finding.id), state, printable(finding.kind),
                         finding.op_count, finding.hits, printable(finding.title));
  }
  output.say(table + (findings.size() > most
                          ? fmt::format("\n  and {} more", findings.size() - most)
                          : ""));
}

bool has_its_python(const Path& folder, const Finding& finding) {
  std::error_code unreadable;
  const Path python = finding.python;
  const Path place = std::filesystem::weakly_canonical(std::filesystem::absolute(folder));
  const Path root =
      place.parent_path().filename() == "findings" ? place.parent_path().parent_path() : place;
  // The folder may be someone else's, and must not get a file of its own to be run.
  const Path parent = std::filesystem::weakly_canonical(python.parent_path(), unreadable);
  return python.is_absolute() && !(parent / "").string().starts_with((root / "").string()) &&
         std::filesystem::is_regular_file(python, unreadable);
}

std::string command_to_see(const Path& folder, const Finding& finding, const std::string& python) {
  const bool uses_stored = python.empty() && has_its_python(folder, finding);
  const std::string chosen =
      shell_quote(printable(uses_stored ? finding.python : choose_python(python)));
  if (std::filesystem::exists(folder / "repro.py"))
    return chosen + " " + shell_quote((folder / "repro.py").string());
  return fmt::format("{} replay {}{}", own_command(), shell_quote((folder / "case.prog").string()),
                     finding.torch.empty() ? "" : " --python " + chosen);
}

std::string own_command() { return shell_quote(program_invocation_name); }

}  // namespace gradiff
