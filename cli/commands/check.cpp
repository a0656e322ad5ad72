// `gradiff check` runs a user's script eagerly and compiled, and judges the differences.
#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "cli/check_printer.h"
#include "cli/check_reduction.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "triage/scripts/script_check.h"
#include "triage/store/formats.h"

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

// Returns the target on which a program is compiled as the script's call was.
Target target_for_programs(Target target, const CheckReport& report, const Script::Facts& facts) {
  target.backend = report.backend;
  std::vector<Setting> settings =
      map_to_vector(facts.own_settings, [](const Script::OwnSetting& own) { return own.setting; });
  for (const auto& [name, value] : facts.compile_options) {
    if (name == "mode" && target.mode.empty()) target.mode = replace_all(value, "'", "");
    if (name != "mode" && name != "dynamic" && target.is_inductor())
      settings.push_back({"torch._inductor.config." + name, value});
  }
  append(settings, target.settings);
  target.settings = std::move(settings);
  return target;
}

// Returns the folder for `--reduce`, or nothing if no reduction was asked for.
std::optional<Path> read_reduction_folder(const Options& options) {
  if (!options.has("reduce")) {
    if (options.has("out"))
      throw InputError("--out says where --reduce writes, so it needs --reduce");
    return std::nullopt;
  }
  const Path folder =
      options.text("out", Path("gradiff-reduced") / Path(options.operands()[0]).stem());
  require_replaceable_finding(folder);
  return folder;
}

}  // namespace

int check_command(Options& options) {
  const std::vector<std::string> script_arguments = options.take_trailing();
  add_target_options(options, "the backend that the script names");
  add_torch_options(options);
  add_known_option(options);
  options.add_flag("module",
                   "treat the argument as a module's name, as python -m does (short form: -m)");
  options.add_flag("reduce", "also shrink a divergence to a repro that needs none of your code");
  options.add("out", "DIR",
              "where --reduce writes repro.py and the rest (default: gradiff-reduced/NAME)");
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
  const std::optional<Path> folder = read_reduction_folder(options);
  Output output(options);

  // With huge pages, glibc's allocator makes a real model's float64 runs about twice as fast.
  ::setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1", 0);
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
  std::vector<CheckReport> reports;
  bool is_interrupted = false;
  for (const Target& target : targets) {
    CheckPrinter printer(output, name, torch.info().version, !script.facts().backends.empty());
    CheckReport& report = reports.emplace_back();
    report.explanation = {inconclusive("the eager run has ended, and nothing has been compiled")};
    const auto on_update = [&](const CheckReport& so_far) {
      report = so_far;
      if (report.explanation.judgement.diverges()) printer.show(report);
    };
    try {
      report = check_script(torch, known, script, eager, target, {folder.has_value(), on_update});
    } catch (const Interrupted&) {
      report.notes.push_back("The check was interrupted during: " + activity + ".");
      is_interrupted = true;
    }
    printer.show(report);
    if (is_interrupted) break;
  }
  const auto worst = std::ranges::max_element(reports, {}, [](const CheckReport& report) {
    return severity(report.explanation.judgement.verdict);
  });
  nlohmann::json json = *worst;
  json.update({{"torch", torch.info().version}, {"backends", reports}});
  if (is_interrupted) json["error"] = Interrupted().what();
  if (folder && worst->explanation.judgement.diverges() && !is_interrupted) {
    const Target target =
        target_for_programs(targets[worst - reports.begin()], *worst, script.facts());
    EngineOptions engines{.torch = torch.options(), .known = known};
    engines.torch.device = script.facts().uses_gpu ? Device::kCuda : Device::kCpu;
    json["finding"] = reduce_checked_call(*worst, target, engines, *folder, output);
  }
  if (output.json) print_json(std::move(json));
  return is_interrupted ? kInterrupted : status_of(worst->explanation.judgement);
}

}  // namespace gradiff
