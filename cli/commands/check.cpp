// `gradiff check` runs a user's script eagerly and compiled, and judges the differences.
#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/report/wording.h"
#include "triage/scripts/script_check.h"
#include "triage/store/finding.h"

namespace gradiff {
namespace {

// Ranks verdicts, so that the most serious one among several backends decides the exit status.
int severity(Verdict verdict) {
  constexpr std::array kOrder{Verdict::kAgree,       Verdict::kRounding,     Verdict::kSkipped,
                              Verdict::kNotCompiled, Verdict::kInconclusive, Verdict::kInvalid,
                              Verdict::kDiverge};
  return static_cast<int>(std::ranges::find(kOrder, verdict) - kOrder.begin());
}

ExitStatus status_of(const Judgement& judgement) {
  if (judgement.agrees()) return kNothingToActOn;
  if (judgement.diverges()) return kSomethingToActOn;
  return judgement.verdict == Verdict::kInvalid ? kBadInput : kCannotTell;
}

Colour colour_of(const Judgement& judgement) {
  if (judgement.agrees()) return Colour::kGreen;
  return judgement.diverges() ? Colour::kRed : Colour::kYellow;
}

nlohmann::json report_json(const ScriptReport& report) {
  nlohmann::json json = report.explanation;
  json.update({{"backend", report.backend}, {"notes", report.notes}, {"steps", report.steps}});
  return json;
}

}  // namespace

int check_command(Options& options) {
  const std::vector<std::string> script_arguments = options.take_trailing();
  add_target_options(options, "the backend that the script names");
  add_torch_options(options);
  add_known_option(options);
  options.add_flag("module",
                   "treat the argument as a module's name, as python -m does (short form: -m)");
  options.abbreviate("-m", "--module");
  options.parse("a Python script, or -m and a module", 1);
  const std::string name = options.operands()[0];
  ScriptCommand command =
      options.has("module") ? ScriptCommand::for_module(name) : ScriptCommand::for_file(name);
  command.arguments = script_arguments;
  const std::vector<Target> targets = read_targets(options, {""});
  if (std::ranges::any_of(targets, uses_native))
    throw InputError("the native engines run programs, not scripts");
  const KnownCauses known = read_known_causes(options);
  Output output(options);

  const Stopwatch clock;
  std::string activity;
  std::optional<PyTorch> started;
  std::optional<Script> recorded;
  const auto start_and_record = [&] {
    output.progress.status("starting PyTorch");
    PyTorch& torch = started.emplace(with_device_for(targets, read_torch_options(options)));
    // Only check here that the targets are valid. Setting up their compilers must wait for the
    // script's eager run, which shows whether the script uses a GPU and so needs a GPU toolchain.
    for (const Target& target : targets) torch.validate(target);
    torch.on_wait = [&] {
      output.progress.status(fmt::format("{:.0f} s: {}", clock.seconds(), activity));
    };
    Script& script = recorded.emplace(torch, command);
    script.on_progress = [&](const std::string& doing) {
      activity = doing;
      torch.on_wait();
    };
    return script.record();
  };
  Observations eager = start_and_record();
  // PyTorch reads some environment variables only on import, and the worker imports PyTorch before
  // the script runs. So if the script sets such a variable, restart PyTorch with the script's
  // value.
  if (const Script::Facts facts = recorded.value().facts(); !facts.variables.empty()) {
    for (const auto& [variable, value] : facts.variables)
      ::setenv(variable.c_str(), value.c_str(), 1);
    command.stock_settings = facts.stock_settings;
    eager = start_and_record();
  }
  PyTorch& torch = started.value();
  Script& script = recorded.value();
  std::vector<ScriptReport> reports;
  for (const Target& target : targets) {
    const ScriptReport& report =
        reports.emplace_back(check_script(torch, known, script, eager, target));
    const Judgement& judgement = report.explanation.judgement;
    output.say(fmt::format(
        "{}: {} ({}PyTorch {})", printable(name),
        output.results.paint(colour_of(judgement), std::string(name_of(judgement.verdict))),
        script.facts().backends.empty() ? "" : report.backend + ", ", torch.info().version));
    output.say_paragraphs(in_words(report.explanation));
    output.say_paragraphs(report.notes);
  }
  const ScriptReport& worst = *std::ranges::max_element(
      reports, {},
      [](const ScriptReport& report) { return severity(report.explanation.judgement.verdict); });
  if (output.json) {
    nlohmann::json json = report_json(worst);
    json.update(
        {{"torch", torch.info().version}, {"backends", map_to_vector(reports, report_json)}});
    print_json(std::move(json));
  }
  return status_of(worst.explanation.judgement);
}

}  // namespace gradiff
