// `gradiff fuzz` runs a campaign, summarises it, and turns `--fail-on` into an exit status.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "cli/commands.h"
#include "cli/line_report.h"
#include "cli/shared_options.h"
#include "cli/summary.h"
#include "fuzz/supervisor.h"
#include "generators/generate.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr double kDefaultSeconds = 60;
constexpr size_t kFindingsListed = 20;

void declare_fuzz_options(Options& options) {
  options
      .add("out", "DIR",
           "the campaign folder, which is resumed if it exists (default: gradiff-out)")
      .add("time", "SECONDS", "how long to search (default: 60, unless --runs is given)")
      .add("runs", "N", "how many programs to try")
      .add("seed", "N",
           "the random seed; with --runs and --jobs 1, a seed repeats a campaign exactly (default: "
           "random)");
  add_jobs_option(options, "search processes to run");
  options
      .add("shard", "I/N",
           "run part I of a campaign that is split into N parts; give each part the same --seed "
           "and its own --out")
      .add_repeatable("corpus", "DIR", "a folder of .prog files to run first and then mutate")
      .add_repeatable("focus", "PATH",
                      "a file or folder of PyTorch's source, or a .diff of it, whose lines the "
                      "search should reach; without --backend, it also chooses the backend")
      .add("fail-on", "WHICH",
           "which findings cause exit status 1: none, new or any; with new or any, the status is 4 "
           "if nothing was tested (default: none)")
      .add(
          "triage-share", "PERCENT",
          "the share of the time that may go to confirming and reducing divergences (default: 40)");
  add_target_options(options,
                     fmt::format("{}; '{}' tests every one that works here, mostly Inductor",
                                 default_backend().name, kAllBackends));
  add_selection_options(options);
  add_same_option(options);
  add_engine_options(options);
  options.add_flag("unguided", "for benchmarks: generate programs without coverage feedback")
      .add("record", "FILE",
           "for benchmarks: append the Python source of each run to FILE, as JSON lines");
  options.parse();
}

// Applies `--shard I/N`, which runs part I of a campaign that is split into N parts. Each part gets
// its own random seed and every Nth `--corpus` program. N/N means the same as 0/N, so that users
// may count from 0 or from 1.
void take_shard(Plan& plan, const std::string& text) {
  const std::vector<std::string> parts = split(text, '/');
  const auto part = [&](size_t i) {
    return parts.size() == 2 ? read_whole<uint32_t>(parts[i]) : std::nullopt;
  };
  const uint32_t index = part(0).value_or(0);
  const uint32_t count = part(1).value_or(0);
  if (!part(0) || count == 0 || index > count) {
    throw InputError(fmt::format("--shard: expected I/N with I from 0 to N, as in 2/8, not '{}'",
                                 printable(text)));
  }
  // Each shard's seed is a hash of `--seed` and the shard's index, and not their sum. Jobs derive
  // further seeds by adding small numbers to theirs, so consecutive seeds would overlap.
  plan.seed = count == 1 ? plan.seed : rng_for(~plan.seed, index % count).next() >> 32U;
  std::vector<Program> all = std::exchange(plan.seeds, {});
  for (size_t i = index % count; i < all.size(); i += count)
    plan.seeds.push_back(std::move(all[i]));
}

// Returns the simplest backend that runs the code in this file or folder of PyTorch.
const Backend& backend_for(const std::string& path) {
  const auto has = [&](std::string_view word) { return path.find(word) != std::string::npos; };
  if (!has("_inductor") && !has("_decomp") && !has("_refs") && !has("_prims"))
    return default_backend();
  const bool needs_interpreter = (has("triton") || has("simd")) && !may_have_gpu();
  return needs_interpreter ? interpreted_backend() : inductor_backend();
}

// Returns the backends to test if the user names none.
std::vector<std::string> default_backends(const std::vector<FocusPart>& focus) {
  if (focus.empty()) return {std::string(default_backend().name)};
  return map_to_vector(
      focus, [](const FocusPart& part) { return std::string(backend_for(part.path).name); });
}

// Builds the campaign's plan from the command line. Everything that can be checked without PyTorch
// is checked here, so that bad input is refused before PyTorch's slow start.
Plan read_plan(const Options& options) {
  std::vector<FocusPart> focus;
  for (const std::string& argument : options.texts("focus")) append(focus, read_focus(argument));
  Plan plan{.seconds = options.positive_number("time"),
            .runs = options.count("runs"),
            .seed = options.count("seed").value_or(std::random_device()()),
            .jobs = read_jobs(options),
            .engines = read_engine_options(options),
            .targets = read_targets_with_all(options, default_backends(focus)),
            .is_for_all_backends = contains(options.texts("backend"), kAllBackends),
            .focus = focus,
            .selection = [&](Device device) { return read_selection(options, device); },
            .is_guided = !options.has("unguided"),
            .triage_share = static_cast<double>(options.count("triage-share").value_or(40)) / 100,
            .with_same = options.has("same"),
            .record = options.text("record")};
  plan.engines.torch.traces_start_up = true;
  plan.engines.skips_unusable_backends =
      options.texts("backend") == std::vector{std::string(kAllBackends)};
  if (!plan.seconds && !plan.runs) plan.seconds = kDefaultSeconds;
  if (plan.triage_share > 1) throw InputError("--triage-share: expected a number from 0 to 100");
  const auto interpreted = std::ranges::find_if(plan.targets, &Target::is_interpreted);
  if (options.has("record") && interpreted != plan.targets.end()) {
    throw InputError(fmt::format("--record cannot record {}, whose programs need gradiff's worker",
                                 interpreted->backend));
  }
  for (const std::string& folder : options.texts("corpus")) {
    const std::vector<Path> files = program_files(folder);
    if (files.empty()) throw InputError(fmt::format("--corpus: {} holds no .prog file", folder));
    for (const Path& file : files) plan.seeds.push_back(load_runnable_program(file, options));
  }
  if (options.has("shard")) take_shard(plan, options.text("shard"));
  // Generate one throwaway program now, so that an InputError comes early if `--ops` and
  // `--features` allow no program at all.
  Rng rng(0);
  Selection selection = plan.selection(Device::kCpu);
  if (!options.has("import")) selection.offer_custom_ops({});
  if (!selection.awaits_sampled_ops()) {
    generate(selection, rng);
  } else if (std::ranges::all_of(plan.targets, uses_native) && !options.has("import")) {
    throw InputError("--ops: the native engines have only declared ops");
  }
  return plan;
}

void say_what_is_next(Output& output, const Store& store, const std::vector<Finding>& findings,
                      const Options& options) {
  const std::string folder = shell_quote(store.folder().string());
  if (findings.empty()) {
    return output.say(fmt::format(
        "Next, run the same command with a longer --time. It resumes the campaign in {}.", folder));
  }
  output.say(fmt::format("\n{}:", findings[0].id));
  output.say_paragraphs(findings[0].explanation);
  const Path place = store.folder_of(findings[0].id);
  const bool needs_python = options.has("python") && !has_its_python(place, findings[0]);
  const std::string python = needs_python ? options.texts("python")[0] : "";
  output.say(
      fmt::format("\nNext, see it for yourself, or go through them all:\n  {}\n  {} triage {}",
                  command_to_see(place, findings[0], python), own_command(), folder));
}

// Whether the campaign folder holds a finding of the sort that `--fail-on` names ("new" or "any").
// A divergence that has not been reduced yet counts as a finding here.
bool fails(const std::string& fail_on, const Store& store, const std::vector<Finding>& findings,
           bool has_baseline) {
  const bool any = fail_on == "any";
  const auto counts = [&](const Finding& each) {
    return any ? !each.on_baseline : each.state() == "new";
  };
  const auto is_waiting = [&](const Suspect& each) {
    return each.is_new || (any && (!has_baseline || !each.cause.empty()));
  };
  return std::ranges::any_of(findings, counts) || std::ranges::any_of(store.pending(), is_waiting);
}

// Returns the reason why the campaign cannot count as a pass, such as a backend on which no program
// was compiled and compared. Returns "" if there is no such reason.
std::string why_not_tested(const Plan& plan, const Store& store, const CampaignResult& result,
                           const std::vector<Finding>& findings) {
  const Counts& counts = result.run.counts;
  // `--runs 0` runs no programs and only reports on what the campaign folder already holds, so the
  // folder's earlier runs must have tested something.
  if (plan.runs == 0 && total_of(store).counts.conclusive.empty())
    return "no run in this folder has compiled and compared a program.";
  std::vector<std::string> untested;
  for (const Target& target : plan.targets) {
    const bool is_left_out = !result.backends.empty() && !contains(result.backends, target.backend);
    if (plan.runs != 0 && !is_left_out && !counts.conclusive.contains(target.backend))
      untested.push_back(target.backend);
  }
  if (!untested.empty()) {
    const std::string remedy =
        !counts.declined.empty() ? "List the ops that the backend supports with --ops"
        : counts.not_compiled > 0
            ? "Check that TORCHDYNAMO_DISABLE, TORCH_COMPILE_DISABLE or a --config does not turn "
              "the compiler off"
            : "Allow more --time or --runs, or check the backend with 'gradiff doctor'";
    return fmt::format(
        "no program was compiled and compared on {} ({} ran: {} valid, {} not compiled, {} "
        "inconclusive, {} skipped). {}.",
        join(untested), counts.programs, counts.valid, counts.not_compiled, counts.inconclusive,
        counts.skipped, remedy);
  }
  for (const Path& folder : list_folder(store.folder() / "findings")) {
    const std::string id = folder.filename();
    if (std::filesystem::is_directory(folder) &&
        std::ranges::count(findings, id, &Finding::id) == 0)
      return fmt::format("the finding {} cannot be read, so it may be a new one.", id);
  }
  return "";
}

}  // namespace

int fuzz_command(Options& options) {
  declare_fuzz_options(options);
  const std::string fail_on = options.choice("fail-on", {"none", "new", "any"});
  const Plan plan = read_plan(options);
  Output output(options);
  const Store store = Store::create(options.text("out", "gradiff-out"), output.warner());
  const CampaignResult result = supervise(plan, store, output.progress);
  if (result.error && result.run.counts.programs == 0) std::rethrow_exception(result.error);

  const std::vector<Finding> findings = store.findings();
  output.say("");
  say_summary(output, store, result.run, findings, kFindingsListed);
  if (result.error) std::rethrow_exception(result.error);
  const std::string not_tested = why_not_tested(plan, store, result, findings);
  if (!not_tested.empty()) output.say(printable("Not tested: " + not_tested));
  say_what_is_next(output, store, findings, options);
  const LineReport focus(result.focus_lines, result.lines);
  if (!plan.focus.empty())
    output.say(fmt::format("\nThe focus: {} reached.\n{}", focus.total(), focus.text(true)));
  if (output.json) {
    nlohmann::json json = summary_json(store, result.run, findings);
    json.update({{"seed", plan.seed},
                 {"jobs", plan.jobs},
                 {"lines", result.lines.size()},
                 {"backends", result.backends},
                 {"tested", not_tested.empty()},
                 {"added", result.new_findings}});
    if (!plan.focus.empty()) json["focus"] = focus.json();
    print_json(std::move(json));
  }
  if (fail_on == "none") return kNothingToActOn;
  if (fails(fail_on, store, findings, options.has("baseline"))) return kSomethingToActOn;
  return not_tested.empty() ? kNothingToActOn : kCannotTell;
}

}  // namespace gradiff
