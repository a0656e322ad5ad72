#include "cli/check_reduction.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/summary.h"
#include "program/check/checker.h"
#include "program/text/text.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/investigate.h"

namespace gradiff {
namespace {

constexpr std::string_view kBackendModule = "own_backend";
constexpr std::string_view kRealValues =
    "Seeded values did not show the divergence, so this case holds values from your own weights or "
    "data. Read it before you share it.";

std::string why_there_is_no_program(const CheckReport& report) {
  using enum Origin::Evidence;
  const Origin origin = report.origin.value_or(Origin{});
  if (origin.evidence == kCustomOp) return "the fault is in your own op, and not in PyTorch";
  if (origin.evidence == kPiece) return "the ops at the origin cannot be written as a program";
  const std::string frame =
      fmt::format("{}, at {}:{}", origin.place.function, origin.place.file, origin.place.line);
  if (origin.evidence == kDynamo)
    return "the bug is in Dynamo, so no captured graph shows it. The frame is " + frame;
  return "no captured graph shows the divergence when it is compiled afresh" +
         (origin.place.file.empty() ? "" : ". The frame is " + frame);
}

// The user's own backend is what a repro tests, so its source goes into the repro.
void use_own_backend(const std::string& source, const Path& folder, Target& target,
                     EngineOptions& engines) {
  const Path file = folder / fmt::format("{}.py", kBackendModule);
  write_file(file, source);
  Import import = read_import(file);
  import.source = source;
  target.backend = fmt::format("{}:backend", kBackendModule);
  target.imports = engines.torch.imports = {import};
}

// Returns the finding, or else a phrase that says why there is none.
std::variant<Case, std::string> reduce_first(const CheckReport& report, Engines& engines,
                                             const Target& target, std::string& status) {
  const std::array<std::unique_ptr<Engine>, 1> workers{engines.pool().make_engine()};
  const auto show_progress = [&](int ops) {
    status = fmt::format("reducing, {} left; Ctrl-C keeps the best so far", counted(ops, "op"));
  };
  const InvestigationOptions options{
      .reduction = {.saves_compiles = true, .on_progress = show_progress},
      .keeps_interrupted = true,
      .on_reduced = [&] { status = "writing the repro; Ctrl-C keeps the reduced case"; }};
  std::string why;
  for (const CapturedProgram& captured : report.programs) {
    try {
      const Program program = parse(captured.text);
      check(program);
      Investigation result = investigate(engines, workers, program, target, options);
      if (const auto* flaky = std::get_if<Flaky>(&result)) {
        why = fmt::format("the ops at the origin do not diverge outside your model ({}: {})",
                          name_of(flaky->judgement.verdict), flaky->judgement.reason);
        continue;
      }
      Case found = std::get<Case>(std::move(result));
      if (captured.has_real_values && print(found.program).find("literal(") != std::string::npos) {
        found.finding.explanation.emplace_back(kRealValues);
        found.program_comment = wrap(kRealValues, 100, "# ") + "\n";
        found.repro.insert(0, found.program_comment);
        if (!found.issue.empty()) found.issue.insert(0, fmt::format("> **{}**\n\n", kRealValues));
      }
      return found;
    } catch (const ProgramError& error) {
      why = fmt::format("the ops at the origin cannot be written as a program: {}", error.what());
    }
  }
  return why;
}

}  // namespace

nlohmann::json reduce_checked_call(const CheckReport& report, Target target,
                                   EngineOptions engine_options, const Path& folder,
                                   Output& output) {
  const auto give_up = [&](const std::string& why) {
    output.say_paragraphs({fmt::format("There is no repro: {}.", why)});
    return nlohmann::json{{"error", why}};
  };
  if (report.programs.empty()) return give_up(why_there_is_no_program(report));
  if (!report.source_of_backend.empty())
    use_own_backend(report.source_of_backend, folder, target, engine_options);
  std::string status = "starting the reducer";
  std::vector<Target> targets{std::move(target)};
  std::optional<Engines> engines;
  try {
    engines.emplace(engine_options, targets, [&] { output.progress.status(status); });
  } catch (const InputError& error) {
    return give_up(fmt::format(
        "the backend or a setting does not work outside the script ({}). A backend of your own can "
        "be named as --backend MODULE:ATTRIBUTE",
        error.what()));
  }
  const auto result = reduce_first(report, *engines, targets[0], status);
  if (const auto* why = std::get_if<std::string>(&result)) return give_up(*why);
  const Case& found = std::get<Case>(result);
  write_case(folder, found);
  output.say(printable(fmt::format("Reduced to {}: {}", counted(found.finding.op_count, "op"),
                                   found.finding.title)));
  const bool has_real_values = found.finding.explanation.back() == kRealValues;
  output.say_paragraphs(
      {has_real_values ? std::string(kRealValues) : "It holds none of your weights or data."});
  if (!report.source_of_backend.empty())
    output.say_paragraphs(
        {"It holds the source of your backend and the variables that this reads, since that is "
         "what it tests. Read it before you share it."});
  output.say("Next, see it for yourself:\n  " +
             command_to_see(folder, found.finding, found.finding.python));
  nlohmann::json json = found.finding;
  json.update({{"folder", folder}, {"has_real_values", has_real_values}});
  return json;
}

}  // namespace gradiff
