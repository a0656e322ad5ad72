#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "fuzz/campaign.h"
#include "generators/generate.h"
#include "program/text.h"
#include "runtime/torch/engine.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr double kDefaultSeconds = 60;

void declare(Options& options) {
  options
      .add("out", "DIR",
           "the campaign folder, which is resumed if it exists (default: gradiff-out)")
      .add("time", "SECONDS", "how long to search (default: 60, unless --runs is given)")
      .add("runs", "N", "how many programs to try")
      .add("seed", "N", "makes the programs repeatable (default: random)")
      .add_repeatable("corpus", "DIR", "programs to run first and then vary")
      .add("fail-on", "WHICH", "exit 1 on findings: none, new or any (default: none)");
  add_target_options(options, "aot_eager");
  add_selection_options(options);
  add_repro_options(options);
  add_torch_options(options);
  options.parse();
}

// All that needs no PyTorch, so that bad input is refused at once.
CampaignOptions read_budget_and_seeds(const Options& options) {
  CampaignOptions campaign{options.positive_number("time"), options.count("runs"),
                           options.count("seed").value_or(std::random_device()())};
  if (!campaign.seconds && !campaign.runs) campaign.seconds = kDefaultSeconds;
  for (const std::string& folder : options.texts("corpus")) {
    append(campaign.seeds, map_to_vector(program_files(folder), load_program));
  }
  Rng rng(0);
  generate(read_selection(options, Device::kCpu), rng);
  read_targets(options, Device::kCpu, {"aot_eager"});
  return campaign;
}

void summarize(const Campaign& campaign, const Store& store, const std::string& python,
               Output& output) {
  const CampaignCounts& counts = campaign.counts();
  const std::vector<Finding> findings = store.findings();
  output.say(fmt::format("\n{} in {:.0f} s: {} valid, {}, {} inconclusive.",
                         counted(counts.programs, "program"), campaign.seconds(), counts.valid,
                         counted(counts.comparisons, "comparison"), counts.inconclusive));
  if (counts.unconfirmed > 0) {
    output.say(fmt::format("{} did not repeat in a fresh process; see {}.",
                           counted(counts.unconfirmed, "divergence"),
                           (store.folder() / "unconfirmed").string()));
  }
  if (campaign.pending() > 0) {
    output.say(fmt::format("{} still to be reduced; the same command goes on from there.",
                           counted(campaign.pending(), "divergence")));
  }
  if (findings.empty()) {
    return output.say(
        fmt::format("No findings yet. Next, search for longer:\n  {} fuzz --out {} --time 600",
                    shell_quote(program_invocation_name), shell_quote(store.folder().string())));
  }
  output.say(
      fmt::format("\n  {:<14}{:<11}{:>3}{:>6}  {}", "finding", "kind", "ops", "hits", "title"));
  for (const Finding& finding : findings) {
    output.say(printable(fmt::format("  {:<14}{:<11}{:>3}{:>6}  {}", finding.id, finding.kind,
                                     finding.op_count, finding.hits, finding.title)));
  }
  output.say(fmt::format("\n{}:", findings[0].id));
  output.say_paragraphs(findings[0].explanation);
  output.say(fmt::format("\nNext, see it for yourself:\n  {} {}", shell_quote(python),
                         shell_quote((store.folder_of(findings[0]) / "repro.py").string())));
}

void summarize_as_json(const Campaign& campaign, const Store& store, uint64_t seed) {
  const CampaignCounts& counts = campaign.counts();
  print_json({{"programs", counts.programs},
              {"valid", counts.valid},
              {"compiles", counts.compiles},
              {"comparisons", counts.comparisons},
              {"inconclusive", counts.inconclusive},
              {"not_compiled", counts.not_compiled},
              {"unconfirmed", counts.unconfirmed},
              {"pending", campaign.pending()},
              {"seconds", campaign.seconds()},
              {"seed", seed},
              {"new", campaign.new_findings()},
              {"findings", store.findings()}});
}

// New to this folder, and with no known cause.
bool has_new_finding(const Campaign& campaign, const Store& store) {
  return std::ranges::any_of(store.findings(), [&](const Finding& finding) {
    return finding.causes.empty() && contains(campaign.new_findings(), finding.id);
  });
}

}  // namespace

int fuzz_command(Options& options) {
  declare(options);
  const std::string fail_on = options.choice("fail-on", {"none", "new", "any"});
  CampaignOptions plan = read_budget_and_seeds(options);
  Output output(options);

  output.progress.status("starting PyTorch");
  std::optional<PyTorch> torch(std::in_place, read_torch_options(options));
  plan.targets = read_targets(options, torch->device(), {"aot_eager"});
  plan.selection = read_selection(options, torch->device());
  plan.investigation = read_repro_options(options, *torch);
  for (const Target& target : plan.targets) torch->prepare(target);
  Store store(options.text("out", "gradiff-out"),
              [&](const std::string& warning) { output.progress.say(warning); });
  const uint64_t seed = plan.seed;
  const std::string python = torch->options().python;
  output.progress.say(fmt::format(
      "Fuzzing {} against eager, {}, seed {}, into {}",
      join(map_to_vector(plan.targets, [](const Target& each) { return each.backend; })),
      torch->describe(), seed, store.folder().string()));

  TorchEngine search(*torch);
  TorchEngine triage(*torch);
  Campaign campaign(std::move(plan), search, triage, store, output.progress,
                    [&](const std::exception_ptr& error) -> int {
                      // The process ends without unwinding.
                      torch.reset();
                      summarize(campaign, store, python, output);
                      if (error) return report_error(error, output.progress, output.json);
                      if (output.json) summarize_as_json(campaign, store, seed);
                      const bool fails = fail_on == "any"
                                             ? !store.findings().empty()
                                             : fail_on == "new" && has_new_finding(campaign, store);
                      return fails ? kSomethingToActOn : kNothingToActOn;
                    });
  torch->on_wait = [&] { campaign.tick(); };
  run_libfuzzer(campaign, seed);
}

}  // namespace gradiff
