#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/finding.h"
#include "triage/script_check.h"
#include "triage/wording.h"

namespace gradiff {
namespace {

// From the least to the most that the user must act on.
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
  add_target_options(options, "what the script names");
  add_torch_options(options);
  add_known_option(options);
  options.parse("a Python script", 1);
  const Path path = options.operands()[0];
  require_script(path);
  const std::vector<Target> targets = read_targets(options, {""});
  if (std::ranges::any_of(targets, uses_native))
    throw InputError("the native engines run programs, not scripts");
  const KnownCauses known = read_known_causes(options);
  Output output(options);

  output.progress.status("starting PyTorch");
  PyTorch torch(with_device_for(targets, read_torch_options(options)));
  // Only the eager run tells whether the script needs a GPU's toolchain.
  for (const Target& target : targets) torch.validate(target);
  Script script(torch, path, script_arguments);
  const Stopwatch clock;
  std::string activity;
  torch.on_wait = [&] {
    output.progress.status(fmt::format("{:.0f} s: {}", clock.seconds(), activity));
  };
  script.on_progress = [&](const std::string& run, int steps) {
    activity = fmt::format("{}, {} done", run, counted(steps, "step"));
    torch.on_wait();
  };

  const Observations eager = script.record();
  std::vector<ScriptReport> reports;
  for (const Target& target : targets) {
    const ScriptReport& report =
        reports.emplace_back(check_script(torch, known, script, eager, target));
    const Judgement& judgement = report.explanation.judgement;
    output.say(fmt::format(
        "{}: {} ({}PyTorch {})", path.string(),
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
