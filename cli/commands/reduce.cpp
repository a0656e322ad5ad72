#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/shared_options.h"
#include "cli/stored_target.h"
#include "cli/summary.h"
#include "program/target/expectation.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/investigate.h"
#include "triage/store/formats.h"

namespace gradiff {

int reduce_command(Options& options) {
  // The reducer tries several smaller programs in parallel, but keeps only the first that still
  // diverges. So parallel jobs beyond this number would mostly do wasted work.
  constexpr unsigned kMostUsefulJobs = 8;
  options.add("out", "DIR",
              "where to write case.prog, repro.py and the rest (default: gradiff-reduced/NAME)");
  add_jobs_option(options, "candidates to try");
  add_target_options(options,
                     "those that the file names, else " + std::string(default_backend().name));
  add_same_option(options);
  add_engine_options(options);
  options.parse("a .prog file", 1);
  const Path path = options.operands()[0];
  const Program program = load_runnable_program(path, options);
  const Path folder = options.text(
      "out", Path("gradiff-reduced") / (path.stem().string() + "-" + content_name(print(program))));
  std::error_code missing;
  if (options.has("out") && std::filesystem::equivalent(folder / "case.prog", path, missing)) {
    throw InputError(fmt::format("--out would overwrite {}; name another folder", path.string()));
  }
  require_replaceable_finding(folder);
  std::vector<std::string> named = expected_backends(program);
  if (named.empty()) named = {std::string(default_backend().name)};
  const std::vector<std::string> backends =
      map_to_vector(read_targets(options, named), [](const Target& each) { return each.backend; });
  Output output(options);
  std::vector<Target> targets = targets_for_case(path, backends, options, output);
  const unsigned jobs = std::min(read_jobs(options), kMostUsefulJobs);

  std::string status = "starting";
  output.progress.status(status);
  Engines engines(read_engine_options(options), targets, [&] { output.progress.status(status); });
  std::vector<std::unique_ptr<Engine>> workers(jobs);
  for (auto& engine : workers) engine = engines.pool().make_engine();
  const auto show_progress = [&](int ops) {
    status = fmt::format("reducing, {} left; Ctrl-C keeps the best so far", counted(ops, "op"));
  };
  const InvestigationOptions investigation{
      .reduction = {.on_progress = show_progress},
      .with_same = options.has("same"),
      // A program that a person wrote keeps its names, so that they can recognise what is left.
      .with_short_names = is_case_of_finding(path),
      .keeps_interrupted = true,
      .on_reduced = [&] { status = "explaining; Ctrl-C keeps the reduced case"; }};

  std::string verdicts;
  for (const Target& target : targets) {
    const Investigation result = investigate(engines, workers, program, target, investigation);
    if (const auto* flaky = std::get_if<Flaky>(&result)) {
      verdicts += fmt::format("\n  {} on {}: {}", name_of(flaky->judgement.verdict), target.backend,
                              flaky->judgement.reason);
      continue;
    }
    const Case& found = std::get<Case>(result);
    write_case(folder, found);
    output.say(printable(fmt::format("Reduced from {} to {}: {}", op_count(program),
                                     counted(found.finding.op_count, "op"), found.finding.title)));
    output.say_paragraphs(found.finding.explanation);
    output.say("Next, see it for yourself:\n  " +
               command_to_see(folder, found.finding, found.finding.python));
    if (output.json) {
      nlohmann::json json = found.finding;
      json["folder"] = folder;
      print_json(std::move(json));
    }
    return kNothingToActOn;
  }
  throw InputError(fmt::format("{} does not diverge with {}, so there is nothing to reduce{}",
                               path.string(), engines.pool().describe(), verdicts));
}

}  // namespace gradiff
