#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "cli/commands.h"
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
      .add("seed", "N", "with --runs and one job, makes the campaign repeatable (default: random)");
  add_jobs_option(options, "searches to run");
  options
      .add("shard", "I/N", "be one of N campaigns with the same seed, each in a folder of its own")
      .add_repeatable("corpus", "DIR", "programs to run first and then vary")
      .add("fail-on", "WHICH",
           "exit 1 on findings, and 4 if nothing was tested: none, new or any (default: none)")
      .add("triage-share", "PERCENT", "how much of the time may go to reducing (default: 40)");
  add_target_options(options, "aot_eager");
  add_selection_options(options);
  add_same_option(options);
  add_engine_options(options);
  options.add_flag("unguided", "for benchmarks: use no feedback")
      .add("record", "FILE", "for benchmarks: append the Python of each run, as JSON lines");
  options.parse();
}

// Shards may be counted from 0 or from 1: N/N is 0/N.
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
  // Far apart, since each job and each restart takes a seed from the shard's.
  plan.seed = count == 1 ? plan.seed : rng_for(~plan.seed, index % count).next() >> 32U;
  std::vector<Program> all = std::exchange(plan.seeds, {});
  for (size_t i = index % count; i < all.size(); i += count)
    plan.seeds.push_back(std::move(all[i]));
}

// All that needs no PyTorch, so that bad input is refused at once.
Plan read_plan(const Options& options) {
  Plan plan{.seconds = options.positive_number("time"),
            .runs = options.count("runs"),
            .seed = options.count("seed").value_or(std::random_device()()),
            .jobs = read_jobs(options),
            .engines = read_engine_options(options),
            .targets = read_targets(options, {"aot_eager"}),
            .selection = [&](Device device) { return read_selection(options, device); },
            .is_guided = !options.has("unguided"),
            .triage_share = static_cast<double>(options.count("triage-share").value_or(40)) / 100,
            .with_same = options.has("same"),
            .record = options.text("record")};
  if (!plan.seconds && !plan.runs) plan.seconds = kDefaultSeconds;
  if (plan.triage_share > 1) throw InputError("--triage-share: expected a number from 0 to 100");
  if (options.has("record") && std::ranges::any_of(plan.targets, &Target::is_interpreted))
    throw InputError(
        "--record cannot record inductor_triton, whose programs need gradiff's worker");
  for (const std::string& folder : options.texts("corpus")) {
    const std::vector<Path> files = program_files(folder);
    if (files.empty()) throw InputError(fmt::format("--corpus: {} holds no .prog file", folder));
    append(plan.seeds, map_to_vector(files, load_program));
  }
  if (options.has("shard")) take_shard(plan, options.text("shard"));
  Rng rng(0);
  generate(plan.selection(Device::kCpu), rng);
  return plan;
}

void say_what_is_next(Output& output, const Store& store, const std::vector<Finding>& findings,
                      const Plan& plan) {
  const std::string folder = shell_quote(store.folder().string());
  if (findings.empty()) {
    return output.say(fmt::format("Next, search for longer:\n  {} fuzz --out {} --time 600",
                                  own_command(), folder));
  }
  output.say(fmt::format("\n{}:", findings[0].id));
  output.say_paragraphs(findings[0].explanation);
  output.say(
      fmt::format("\nNext, see it for yourself, or go through them all:\n  {}\n  {} triage {}",
                  command_to_see(store.folder_of(findings[0].id), plan.engines.torch.python),
                  own_command(), folder));
}

// A divergence that there was no time to reduce counts too.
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

// Why the campaign gives no ground for a pass, or empty if it does.
std::string why_no_pass(const Plan& plan, const Store& store, const Counts& counts,
                        const std::vector<Finding>& findings) {
  // `--runs 0` asks for a verdict on what the folder already holds.
  if (plan.runs == 0 && total_of(store).counts.conclusive.empty())
    return "no run in this folder has compiled and compared a program.";
  std::vector<std::string> untested;
  for (const Target& target : plan.targets) {
    if (plan.runs != 0 && !counts.conclusive.contains(target.backend))
      untested.push_back(target.backend);
  }
  if (!untested.empty()) {
    const std::string remedy =
        counts.not_compiled > 0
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
  const std::string doubt = why_no_pass(plan, store, result.run.counts, findings);
  if (!doubt.empty()) output.say(printable("Not tested: " + doubt));
  say_what_is_next(output, store, findings, plan);
  if (output.json) {
    nlohmann::json json = summary_json(store, result.run, findings);
    json.update({{"seed", plan.seed},
                 {"jobs", plan.jobs},
                 {"lines", result.lines},
                 {"tested", doubt.empty()},
                 {"added", result.new_findings}});
    print_json(std::move(json));
  }
  if (fail_on == "none") return kNothingToActOn;
  if (fails(fail_on, store, findings, options.has("baseline"))) return kSomethingToActOn;
  return doubt.empty() ? kNothingToActOn : kCannotTell;
}

}  // namespace gradiff
