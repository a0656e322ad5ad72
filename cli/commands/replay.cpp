// `gradiff replay` runs saved programs again, and compares each verdict with the expected one.
#include "triage/replay.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "cli/stored_target.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/report/wording.h"
#include "triage/store/store.h"

namespace gradiff {
namespace {

using Status = Replayed::Status;

// Lists the programs to replay under `path`. From a campaign folder it takes only each finding's
// `case.prog`, and leaves out the corpus and the unreduced programs.
std::vector<Path> cases_under(const Path& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  if (std::filesystem::exists(path / "finding.json")) return {path / "case.prog"};
  std::vector<Path> files;
  const Path folder = is_campaign_folder(path) ? path / "findings" : path;
  for (const Path& entry : programs_and_subfolders(folder)) append(files, cases_under(entry));
  return files;
}

void add_cases(std::vector<ReplayCase>& cases, const Path& path, const Options& options,
               Output& output) {
  const Program program = load_runnable_program(path, options);
  std::vector<std::string> backends =
      options.has("backend") ? options.texts("backend") : expected_backends(program);
  if (backends.empty())
    backends.emplace_back((options.has("mode") ? inductor_backend() : default_backend()).name);
  for (const Target& target : targets_for_case(path, backends, options, output))
    cases.push_back({path, program, target});
}

// Returns the reason why the replay cannot count as a pass: no case was compiled and compared at
// all, or none on one of `backends`, which the user named. Returns "" if there is no such reason.
std::string why_untested(const std::vector<ReplayCase>& cases, const std::vector<Replayed>& results,
                         std::vector<std::string> backends) {
  const bool none = std::ranges::none_of(results, &Replayed::was_tested);
  for (size_t i = 0; i < cases.size(); ++i) {
    if (results[i].was_tested()) std::erase(backends, cases[i].target.backend);
  }
  if (!none && backends.empty()) return "";
  size_t first = 0;
  while (!none && cases[first].target.backend != backends[0]) ++first;
  const Judgement& example = results[first].explanation.judgement;
  return printable(fmt::format("no case was compiled and compared{}. {} is {}: {}",
                               none ? "" : " on " + join(backends), cases[first].path.string(),
                               name_of(example.verdict), example.reason));
}

nlohmann::json case_json(const ReplayCase& each, const Replayed& result) {
  nlohmann::json json = result.explanation;
  json.update({{"path", each.path},
               {"backend", each.target.backend},
               {"expected", result.expected.verdict},
               {"status", name_of(result.status)},
               {"fails", result.fails}});
  if (result.baseline) json["baseline"] = name_of(result.baseline->verdict);
  return json;
}

std::string tally(const std::vector<Replayed>& results) {
  std::vector<std::string> parts;
  for (const Status status : {Status::kAsExpected, Status::kRegressed, Status::kFixedUpstream,
                              Status::kChanged, Status::kOld, Status::kSkipped}) {
    const auto count = std::ranges::count(results, status, &Replayed::status);
    const bool is_always_shown = status == Status::kAsExpected || status == Status::kSkipped;
    if (count > 0 || is_always_shown)
      parts.push_back(
          fmt::format("{} {}", count, replace_all(std::string(name_of(status)), "_", " ")));
  }
  return join(parts);
}

}  // namespace

int replay_command(Options& options) {
  add_target_options(options, fmt::format("the backends in each file's expect lines, else {}",
                                          default_backend().name));
  add_jobs_option(options, "cases to run");
  options.add("junit", "FILE", "also write the results as JUnit XML")
      .add_flag("verbose", "explain every case, and not only unexpected ones");
  add_engine_options(options);
  options.parse("a .prog file or a folder", SIZE_MAX);
  Output output(options);
  // This call only validates the options, and its result is unused. Each `.prog` file picks its own
  // backends later. Inductor and the native backend stand in for those here, because every valid
  // `--mode` and `--config` applies to one of the two.
  read_targets(options, {std::string(inductor_backend().name), std::string(native_backend().name)});
  const unsigned jobs = read_jobs(options);
  std::vector<ReplayCase> cases;
  for (const std::string& operand : options.operands()) {
    const std::vector<Path> paths = cases_under(operand);
    if (paths.empty())
      throw InputError(fmt::format("{} holds no {}", operand,
                                   is_campaign_folder(operand) ? "finding" : ".prog file"));
    for (const Path& path : paths) add_cases(cases, path, options, output);
  }

  output.progress.status("starting");
  std::vector<Target> targets =
      map_to_vector(cases, [](const ReplayCase& each) { return each.target; });
  // Starting PyTorch for an `inductor_triton` target fails if Triton is missing. Unless the user
  // asked for that backend or no other case needs PyTorch, such targets are not prepared here but
  // later, case by case, so that a missing Triton only skips those cases.
  const auto needs_only_torch = [](const Target& each) {
    return uses_torch(each) && !each.is_interpreted();
  };
  if (!options.has("backend") && std::ranges::any_of(targets, needs_only_torch))
    std::erase_if(targets, std::mem_fn(&Target::is_interpreted));
  Engines engines(read_engine_options(options), targets);
  for (ReplayCase& each : cases) each.target.device = engines.pool().device();
  nlohmann::json listed = nlohmann::json::array();
  const std::vector<Replayed> results =
      replay(engines, cases, jobs, [&](const ReplayCase& each, const Replayed& result) {
        const std::string remark = remark_on(result);
        output.say(output.results.paint(
            result.fails ? Colour::kRed : Colour::kNone,
            printable(fmt::format("{:<13}{} ({}){}{}",
                                  name_of(result.explanation.judgement.verdict), each.path.string(),
                                  each.target.backend, remark.empty() ? "" : "  ", remark))));
        const bool needs_explanation = result.fails || result.status == Status::kSkipped ||
                                       !result.explanation.versions.empty();
        if (needs_explanation || cases.size() == 1 || options.has("verbose"))
          output.say_paragraphs(in_words(result.explanation));
        listed.push_back(case_json(each, result));
      });

  const EnginePool& pool = engines.pool();
  const auto failures = std::ranges::count(results, true, &Replayed::fails);
  output.say(fmt::format("{} with {}: {}", counted(cases.size(), "case"), pool.describe(),
                         tally(results)));
  const std::string untested = why_untested(cases, results, options.texts("backend"));
  if (!untested.empty()) output.say("Not tested: " + untested);
  if (options.has("junit"))
    write_file(options.text("junit"), junit_xml(cases, results, pool.describe()));
  if (output.json) {
    print_json({{"cases", listed},
                {"unexpected", failures},
                {"tested", untested.empty()},
                {"skipped", std::ranges::count(results, Status::kSkipped, &Replayed::status)},
                {"torch", pool.torch_version()},
                {"device", name_of(pool.device())}});
  }
  if (failures > 0) return kSomethingToActOn;
  return untested.empty() ? kNothingToActOn : kCannotTell;
}

}  // namespace gradiff
